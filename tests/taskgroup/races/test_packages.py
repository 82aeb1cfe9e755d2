"""The check on other people's code. What each finding is was judged by reading that code."""

import warnings

import pytest

from taskgroup import find_races

pytestmark = pytest.mark.slow


def races(body):
    return {finding.name for finding in find_races(body) if finding.analysed}


def in_its_package(function, call, **names):
    """A body that belongs to `function`'s package, as those that it hands to joblib do."""
    return eval(
        f"lambda item: f({call})", {"__name__": function.__module__, "f": function, **names}
    )


def test_scikit_learn_races_only_on_the_warning_filters():
    np = pytest.importorskip("numpy")
    pytest.importorskip("sklearn")
    from sklearn.linear_model import Ridge
    from sklearn.tree import DecisionTreeRegressor
    from sklearn.utils import check_array, get_tags

    data = np.eye(4)
    filters = {"warnings.catch_warnings", "warnings.simplefilter"}
    assert races(in_its_package(check_array, "X", X=data)) == filters
    assert races(in_its_package(get_tags, "model", model=Ridge())) == set()
    for model in (Ridge(), DecisionTreeRegressor()):
        with warnings.catch_warnings(action="ignore"):
            model.fit(data, data[0])
        assert races(model.predict) <= filters
    assert "estimator.tree_" in races(DecisionTreeRegressor().fit)


def test_numpy():
    np = pytest.importorskip("numpy")
    a = np.ones((4, 4))

    def normalise(i):
        a[i] = a[i] / a[0]

    def centre(i):
        columns = a.T[:, [0, i]]
        columns -= 1
        np.r_[1, i][0] = np.random.default_rng(i).random()

    def shift(i):
        column = a[:, 0]
        column += i

    def convert(i):
        if isinstance(block := a[:, :2], dict):
            block["last"] = i
        if not hasattr(a, "shape"):
            a[0] = i

    assert races(shift) == {"a"}
    assert races(convert) == set()
    assert races(normalise) == {"a"}
    assert races(centre) == set()
    assert races(lambda seed: np.random.seed(seed)) == {"numpy.random.seed"}
