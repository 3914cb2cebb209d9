"""How robust a score is to leaving a subject out."""

import xarray as xr
from matplotlib.axes import Axes

from megdask.figures import canvas
from megdask.figures.canvas import Onsets
from megdask.figures.courses import finish
from megdask.figures.names import time_name
from megdask.figures.scores import courses, first_metric, only, variable
from megdask.results.curves import OneOrNamed, named


def subject_folds(result: OneOrNamed, *, onsets: Onsets = (), ax: Axes | None = None) -> Axes:
    """Draw the share of the leave-one-subject-out folds that score above chance, over time.

    The parameters are those of `time_course`.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=3, repetitions=2, sensors=12, sfreq=10)
    >>> result = md.decode(study, target="verb", subjects="concatenate", instances=1, subject_folds=True)
    >>> md.figures.subject_folds(result).get_ylabel()
    'Subject folds above chance (%)'
    """
    results = named(result)
    shares = {name or "subject folds": _share_above_chance(analysis) for name, analysis in results.items()}
    ax, entries = canvas.panel(ax, 2.8 + canvas.legend_height(list(shares))), {}
    for number, (name, share) in enumerate(shares.items()):
        (entries[name],) = ax.plot(
            share.time, 100 * share, drawstyle="steps-mid", **canvas.line_style(number)
        )
    xlabel = time_name(next(iter(results.values())))
    ax.set(xlabel=xlabel, ylabel="Subject folds above chance (%)", ylim=(-3, 103))
    finish(ax, entries, onsets)
    return ax


def _share_above_chance(result: xr.Dataset) -> xr.DataArray:
    folds = variable(first_metric(result), "subject_fold_score", "'subject_folds: true'")
    folds, chance = only(folds, "left_out", "time"), only(courses(result[["score", "chance"]]).chance, "time")
    return (folds > chance).where(folds.notnull() & chance.notnull()).mean("left_out", skipna=False)
