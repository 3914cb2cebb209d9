"""A toy kind of analysis whose every number is known, and which can be made slow or faulty.

`python tests/runtime/toy.py ARGS` is the command line with this kind in place of all others. The key `align`
names the fault.
"""

import os
import sys
import time
from functools import partial

import numpy as np
import xarray as xr

from megdask.errors import InputError
from megdask.plan.stages import Cost, Plan, Preparation, Stage, Variable

SUBJECTS = ["a", "b", "c"]
CALLS = []


def expected(permutations, seed=0, windows=8):
    score = np.sin(seed + np.arange(3 * windows).reshape(3, windows))
    null = np.cos(np.arange(permutations)[:, None, None] + score)
    return score.astype("float32"), null.astype("float32")


def p_values(score, null):
    return (1 + (null >= score).sum(0)) / (1 + len(null))


def _reduce(seed, windows, workspace, path):
    CALLS.append(("reduce", None))
    np.sin(seed + np.arange(3.0 * windows)).tofile(path)


def _source(key, name, fault, workspace, region):
    CALLS.append((name, dict(region)))
    time.sleep(float(os.environ.get("TOY_SLEEP", 0)))
    if fault and region["subject"].start <= 1 < region["subject"].stop:
        if fault == "exit":
            os._exit(1)
        raise InputError("Subject 'b' has NaN.") if fault == "input" else ZeroDivisionError("always")
    return np.fromfile(workspace.path(key)).reshape(3, -1)[region["subject"], region["time"]]


def _fit(source, workspace, region):
    values = source(workspace, region)
    return {"score": values, "positive": values > 0}


def _permute(source, workspace, region):
    span = region["permutation"]
    return {"null": np.cos(np.arange(span.start, span.stop)[:, None, None] + source(workspace, region))}


def _statistics(workspace, region):
    CALLS.append(("statistics", dict(region)))
    return {"p": p_values(workspace.read("score", region), workspace.read("null", region))}


def _cost(each, block):
    return Cost(each * np.prod(list(block.values())), 1e3)


def plan(spec, study=None):
    stride = spec.window.stride or 0.1
    times = np.arange(round(0.8 / stride)) * stride
    coords = {"subject": SUBJECTS, "time": times, "hand": ("subject", ["left", "=right", "01"])}
    labels = xr.Dataset(coords=coords, attrs={"notes": ["A toy."]})
    key, dims = f"{spec.seed}-{len(times)}", ("subject", "time")
    inputs = (Preparation("reduce", key, partial(_reduce, spec.seed, len(times)), Cost(0.01, 1e3), 192),)
    writes = {"score": Variable(dims, "a sine"), "positive": Variable(dims, "its sign", "bool")}
    fit = partial(_fit, partial(_source, key, "fit", spec.align))
    stages = [Stage("fit", writes, fit, dims, partial(_cost, 0.01), inputs, fits=24)]
    if spec.permutations:
        labels = labels.assign_coords(permutation=np.arange(spec.permutations))
        permute = partial(_permute, partial(_source, key, "permute", None))
        null, p = Variable(("permutation", *dims), "a cosine"), Variable(dims, "p", "float64")
        stages += [
            Stage("permute", {"null": null}, permute, (*dims, "permutation"), partial(_cost, 1e-4), inputs),
            Stage(
                "statistics", {"p": p}, _statistics, ("subject",), partial(_cost, 1), (), ("score", "null")
            ),
        ]
    return Plan(labels, tuple(stages), {"the toy's table": os.environ.get("TOY_TABLE", "one")})


def assert_exact(result, permutations, seed=0):
    score, null = expected(permutations, seed)
    assert result.attrs["complete"]
    np.testing.assert_array_equal(result.score, score)
    np.testing.assert_array_equal(result.positive, score > 0)
    if permutations:
        np.testing.assert_allclose(result.null, null, atol=1e-6)
        np.testing.assert_array_equal(result.p, p_values(result.score.values, result.null.values))


def command(arguments=None, environment=()):
    from megdask.cli import main
    from megdask.runtime import driver

    driver.plan_analysis = plan
    os.environ.update(environment)
    sys.argv[1:] = arguments or sys.argv[1:]
    main()


if __name__ == "__main__":
    command()
