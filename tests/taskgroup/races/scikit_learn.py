"""Checks the functions that scikit-learn hands to joblib, for the table in docs/benchmarks.md.

Run it as `python -m tests.taskgroup.races.scikit_learn`.
"""

import statistics
import time
import warnings
from contextlib import suppress
from inspect import signature
from unittest import mock

from taskgroup import find_races


def as_body(calls):
    """One loop body for joblib's `(function, args, kwargs)` triples, in the function's package.

    An argument that all calls have in common is shared. The others are taken by the item's index.
    """
    functions = [getattr(function, "function", function) for function, _, _ in calls]
    rows = [{**dict(enumerate(args)), **kwargs} for _, args, kwargs in calls]
    names, texts = {"__name__": functions[0].__module__}, []
    for key, column in [("f", functions), *((key, [row[key] for row in rows]) for key in rows[0])]:
        name = key if isinstance(key, str) else f"argument{key}"
        shared = all(each is column[0] for each in column)
        names[name] = column[0] if shared else column
        texts.append(f"{key}=" * (key in calls[0][2]) + name + "[i]" * (not shared))
    return eval(f"lambda i: {texts[0]}({', '.join(texts[1:])})", names)


def bodies(work):
    """The body of each function that `work()` hands to joblib for two or more calls."""
    import joblib

    found = {}

    def capture(_, calls):
        if len(calls := list(calls)) > 1:
            function = getattr(calls[0][0], "function", calls[0][0])
            function = getattr(function, "func", function)
            found.setdefault(f"{function.__module__}.{function.__qualname__}", as_body(calls))
        return [function(*args, **kwargs) for function, args, kwargs in calls]

    with (
        mock.patch.object(joblib.Parallel, "__call__", capture),
        warnings.catch_warnings(action="ignore"),
    ):
        work()
    return found


def use_scikit_learn():
    import numpy as np
    from sklearn import compose, inspection, linear_model, metrics, model_selection, pipeline, utils
    from sklearn.preprocessing import StandardScaler

    data = np.random.default_rng(0).random((40, 6))
    labels, model = np.arange(40) % 3, linear_model.LogisticRegression()
    scalers = [(name, StandardScaler()) for name in "ab"]
    estimators = [
        pipeline.FeatureUnion(scalers, n_jobs=2),
        compose.ColumnTransformer([(*each, [0]) for each in scalers], n_jobs=2),
    ]
    for name, cls in utils.all_estimators():
        inner = linear_model.Ridge() if "Regressor" in name else model
        pair = [("a", inner), ("b", inner)]
        required = {"estimator": inner, "estimators": pair, "param_grid": {}}
        parameters = signature(cls).parameters
        missing = {key for key, each in parameters.items() if each.default is each.empty}
        if "n_jobs" in parameters and missing <= required.keys():
            estimators.append(cls(n_jobs=2, **{key: required[key] for key in missing}))
    for estimator in estimators:
        small = {"n_estimators": 4, "max_iter": 5}
        estimator.set_params(**{k: v for k, v in small.items() if k in estimator.get_params()})
        tags = utils.get_tags(estimator).target_tags
        with suppress(ValueError, TypeError):  # a few need other data or options
            estimator.fit(data, labels if tags.single_output else np.c_[labels, labels])
            for method in ("predict", "predict_proba", "decision_function", "transform", "apply"):
                if hasattr(estimator, method):
                    getattr(estimator, method)(data)
    model_selection.cross_val_predict(model, data, labels, n_jobs=2)
    model_selection.permutation_test_score(model, data, labels, n_permutations=2, n_jobs=2)
    inspection.permutation_importance(model.fit(data, labels), data, labels, n_jobs=2)
    metrics.pairwise_distances(data, metric="cityblock", n_jobs=2)


def report(found):
    seconds, cut_short = [], 0
    for name, body in found.items():
        start = time.process_time()
        findings = find_races(body)
        seconds.append(time.process_time() - start)
        cut_short += not all(finding.analysed for finding in findings)
        print(f"{name}: {seconds[-1]:.2f} s")
        for finding in findings:
            print(f"    {str(finding).rpartition('site-packages')[2]}")
    median, most = statistics.median(seconds), max(seconds)
    print(f"{len(found)} bodies, {cut_short} with a gap; median {median:.2f} s, most {most:.2f} s")


if __name__ == "__main__":
    report(bodies(use_scikit_learn))
