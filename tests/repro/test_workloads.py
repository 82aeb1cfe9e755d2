"""Every workload passes on a sound loop, and fails on one that loses, repeats or defers an item."""

import pytest

from repro._catalog.runtimes import RUNTIMES, serial_loop
from repro._support.errors import InputError
from repro._workloads import WORKLOADS
from tests.repro.compiler.support import CASES, EXAMPLES

each_workload = pytest.mark.parametrize("name", WORKLOADS)


def sizes_of(job):
    sizes = []
    job(lambda n, body: (sizes.append(n), serial_loop(n, body)))
    return sizes


@each_workload
def test_a_job_runs_again_and_again_on_real_threads(name):
    with RUNTIMES["context"].open(3) as loop:
        for seed in range(3):
            job = WORKLOADS[name].prepare(shape=(3, 2), seed=seed)
            assert sizes_of(job) == sizes_of(job)
            job(loop)


@each_workload
@pytest.mark.parametrize("indexes", [lambda n: range(1, n), lambda n: [*range(n), *range(n)[:1]]])
def test_a_lost_or_repeated_item_fails(name, indexes):
    with pytest.raises(AssertionError, match="ran"):
        WORKLOADS[name].prepare()(lambda n, body: [body(index) for index in indexes(n)])


def test_a_tree_notices_an_inner_loop_that_returns_early():
    pending = []

    def loop(n, body):
        outermost = not pending
        pending.extend((body, index) for index in range(n))
        for each, index in pending if outermost else ():
            each(index)

    with pytest.raises(AssertionError, match="returned before its items finished"):
        WORKLOADS["tree"].prepare(shape=(8, 4))(loop)


def test_trees_depend_on_the_seed_alone():
    trees = [tuple(sizes_of(WORKLOADS["tree"].prepare(seed=seed % 20))) for seed in range(40)]
    assert trees[:20] == trees[20:]
    assert len(set(trees)) > 15
    assert {0, 1} <= {size for tree in trees for size in tree}


def test_a_file_gives_the_loops_and_is_read_again_when_it_changes(tmp_path):
    path = tmp_path / "input.mlir"
    path.write_text((EXAMPLES / "nested.mlir").read_text())
    assert sizes_of(WORKLOADS["verify"].prepare(file=path)) == [3, 2, 2, 2]
    path.write_text((CASES / "bad20_two_bad_functions.mlir").read_text())
    assert sizes_of(WORKLOADS["verify"].prepare(file=path)) == [2]


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("shape", {"file": "a.mlir"}, "--input needs --workload verify"),
        ("verify", {"file": "missing.mlir"}, "cannot read 'missing.mlir'"),
        ("verify", {"file": CASES / "bad15_undeclared_value.mlir"}, ":4:13: error: use of"),
        ("compile", {"file": CASES / "bad01_use_before_def.mlir"}, ":4:5: error: operand #0"),
        ("compile", {"shape": (1000, 1000)}, "10,000 functions"),
        ("verify", {"shape": (1,) * 99}, "98 levels"),
    ],
)
def test_unusable_input_is_refused(name, arguments, cause):
    with pytest.raises(InputError, match=cause):
        WORKLOADS[name].prepare(**arguments)
