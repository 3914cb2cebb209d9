"""One self-contained HTML page for a result store."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def report(
    results: object,
    out: PathLike | None = None,
    *,
    study: PathLike | None = None,
    anatomy: PathLike | None = None,
    figures: PathLike | None = None,
    format: str = "svg",
) -> Path:
    """Write a report of stored results, finished or not, and return its path.

    Parameters
    ----------
    results : path, or what `run` or `open_results` returns
    out : path, optional
        The HTML file; by default beside the store. An earlier report there is replaced, and nothing else.
    study : Study or path, optional
        For the audit and the word onsets; by default the one that the results were made from.
    anatomy : path, optional
        A FreeSurfer subject's folder, such as fsaverage's, for drawing an atlas's ROIs on the cortex.
    figures : path, optional
        A folder in which to save each figure as a file too.
    format : "svg", "pdf" or "png"
        The format of those files.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> _ = md.decode(study, target="verb", output="results.zarr")
    >>> md.report("results.zarr").name
    'report.html'
    """
    from megdask.report.page import write_report

    return write_report(results, out, study, anatomy, figures, format)
