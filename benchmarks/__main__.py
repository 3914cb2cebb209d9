"""Print each benchmark's rows as a Markdown table. Exit with 1 if a target or an answer is missed."""

import argparse
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks import harness

SUITES = (
    "thesis",
    "decoding",
    "tiny",
    "things",
    "across",
    "signals",
    "encode",
    "rsa",
    "contrast",
    "sequence",
    "ingest",
    "scaling",
    "planning",
    "workers",
    "report",
    "growth",
    "shapes",
)
ON_ALL_CORES = ("thesis.job", "scaling", "workers")  # the others are held to one, with their peers


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="suites, or their cases as in decoding.pairwise; by default all"
    )
    parser.add_argument("--list", action="store_true", help="print the names, and run nothing")
    parser.add_argument("--runs", type=int, default=harness.SETTINGS.runs, help="to take the median of")
    parser.add_argument("--against", type=Path, help="another checkout, whose megdask is timed too")
    parser.add_argument("--seed", type=int, default=harness.SETTINGS.seed, help="of the worst-case shapes")
    options = parser.parse_args()
    for setting in ("runs", "against", "seed"):
        setattr(harness.SETTINGS, setting, getattr(options, setting))
    # Before NumPy loads, so that the peers get one core too.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    cases = {}
    for name in options.names or SUITES:
        cases |= _cases(name) or parser.error(f"there is no {name!r}; --list prints the names")
    if options.list:
        print(*cases, sep="\n")
        return 0
    print("| workload | measured | must | goal | disagreement | detail |\n|---|---|---|---|---|---|")
    missed, cores = False, sorted(os.sched_getaffinity(0))
    for name, case in cases.items():
        os.sched_setaffinity(0, cores if name in ON_ALL_CORES else cores[-1:])
        with tempfile.TemporaryDirectory() as folder:
            for row in case(Path(folder)):
                print(_line(row), flush=True)
                missed |= not row.holds
    return int(missed)


def _cases(name):
    """A suite has `rows()`, or `CASES`: named functions that take an empty folder and yield rows."""
    suite = name.partition(".")[0]
    if suite not in SUITES:
        return {}
    module = import_module(f"benchmarks.{suite}")
    cases = {f"{suite}.{key}": case for key, case in getattr(module, "CASES", {}).items()}
    cases = cases or {suite: lambda _: module.rows()}
    return {key: case for key, case in cases.items() if name in (suite, key)}


def _line(row):
    figures = [_figure(value, row.unit) for value in (row.value, row.must, row.goal)]
    error = "" if row.error is None else f"{row.error:.0e}"
    cells = [row.name + ("" if row.holds else " **MISSED**"), *figures, error, row.detail]
    return f"| {' | '.join(cells)} |"


def _figure(value, unit):
    if value is None:
        return ""
    return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + (unit if unit in "x%" else f" {unit}")


if __name__ == "__main__":
    sys.exit(main())
