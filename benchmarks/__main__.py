"""Print each benchmark's rows as a Markdown table. Exit with 1 if a target or an answer is missed."""

import os
import sys
from importlib import import_module

SUITES = (
    "thesis",
    "decoding",
    "signals",
    "rsa",
    "sequence",
    "ingest",
    "scaling",
    "workers",
    "report",
    "growth",
    "shapes",
)


def main(names):
    # Before NumPy loads, so that the peers get one core too.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    print("| workload | measured | must | goal | disagreement | detail |\n|---|---|---|---|---|---|")
    missed = False
    for name in names or SUITES:
        for row in import_module(f"benchmarks.{name}").rows():
            figures = [_figure(value, row.unit) for value in (row.value, row.must, row.goal)]
            error = "" if row.error is None else f"{row.error:.0e}"
            cells = [row.name + ("" if row.holds else " **MISSED**"), *figures, error, row.detail]
            print("|", " | ".join(cells), "|", flush=True)
            missed |= not row.holds
    return int(missed)


def _figure(value, unit):
    if value is None:
        return ""
    return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + (unit if unit in "x%" else f" {unit}")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
