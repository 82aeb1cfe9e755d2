"""Calls that change what the whole process shares."""

import pkgutil
import sys

import pytest

from taskgroup import find_races
from taskgroup._races import process
from tests.taskgroup.races.table import Case


def findings(source):
    return find_races(Case("", source).load()["body"])


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("body = lambda x: os.chdir(x)", "os.chdir"),
        ("body = os.chdir", "os.chdir"),
        ("from os import chdir as cd\nbody = lambda x: cd(x)", "os.chdir"),
        ("def body(x):\n    with contextlib.chdir(x): pass", "contextlib.chdir"),
        ("import random\nbody = lambda x: random.seed(x)", "random.seed"),
        ("def body(x):\n    from random import seed\n    seed(x)", "random.seed"),
        ("import warnings as w\nbody = lambda x: w.catch_warnings()", "warnings.catch_warnings"),
        ("body = lambda x: contextlib.redirect_stdout(x)", "contextlib.redirect_stdout"),
        ("body = lambda x: os.environ.update(JOB=x)", "os.environ"),
        ("def body(x):\n    with threading.Lock(): os.umask(x)", "os.umask"),
    ],
)
def test_a_call_is_known_under_any_name(source, name):
    (finding,) = findings(source)
    assert (finding.name, finding.analysed) == (name, True)
    assert name in finding.message and "lock" in finding.message


@pytest.mark.parametrize(
    "source",
    [
        "def body(x):\n    import numpy as np\n    np.random.seed(x)",
        "def body(x):\n    from numpy.random import seed\n    seed(x)",
        "import sys\nnp = sys.modules['numpy'] = types.ModuleType('numpy')\n"
        "body = lambda x: np.random.seed(x)",
    ],
)
def test_a_module_that_is_not_loaded_yet(source, monkeypatch):
    for module in ("numpy", "numpy.random"):
        monkeypatch.setitem(sys.modules, module, None)  # so that it is put back
        del sys.modules[module]
    assert [finding.name for finding in findings(source)] == ["numpy.random.seed"]


def test_the_tables_standard_functions_exist():
    for name in process._ADVICE:
        if name.partition(".")[0] in sys.stdlib_module_names and sys.platform != "win32":
            assert callable(pkgutil.resolve_name(name))
