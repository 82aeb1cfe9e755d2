import doctest

import pytest

from taskgroup import llvm


@pytest.mark.parametrize("name", llvm.__all__)
def test_each_public_name_has_an_example_that_runs(name):
    runner = doctest.DocTestRunner()
    with llvm.configure(workers=2):
        for test in doctest.DocTestFinder().find(getattr(llvm, name)):
            runner.run(test)
    assert (runner.failures, bool(runner.tries)) == (0, True)
