"""The command that writes a report."""

from pathlib import Path
from typing import Annotated

from typer import Option

from megdask.cli.jobs import Store


def report(
    results: Store,
    out: Annotated[
        Path | None, Option("--out", "--output", metavar="FILE", help="By default beside the results.")
    ] = None,
    study: Annotated[Path | None, Option(help="The study to audit, if it has moved.")] = None,
    anatomy: Annotated[
        Path | None, Option(metavar="DIR", help="A FreeSurfer subject's folder, to draw ROIs on the cortex.")
    ] = None,
    figures: Annotated[Path | None, Option(metavar="DIR", help="Save each figure there too.")] = None,
    format: Annotated[str, Option(help="Of those files: svg, pdf or png.")] = "svg",
) -> None:
    """Write one HTML file with the figures, peaks and methods of any results, finished or not."""
    from megdask.report import report

    print(f"Report: {report(results, out, study=study, anatomy=anatomy, figures=figures, format=format)}")
