"""The public verbs."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from megdask.errors import InputError
from megdask.results.reading import Results
from megdask.runtime.confirmation import plan_confirmation
from megdask.runtime.driver import Resources, check_job, plan_batch, run_batch, run_one
from megdask.spec.base import Spec
from megdask.spec.decode import DecodeSpec
from megdask.spec.encode import EncodeSpec
from megdask.spec.job import load_job
from megdask.spec.rsa import RsaSpec
from megdask.spec.sequence import SequenceSpec
from megdask.spec.signature import takes_keys
from megdask.spec.sweep import parse_analysis
from megdask.study.given import as_study


class _RunKeys(Spec):
    """What the verbs take besides the keys of their analysis."""

    sweep: Any = None
    """`{key: [values]}`: repeat the analysis for each combination, which adds a dimension per key."""
    output: Any = None
    """A result store to write to and to resume from. By default nothing is kept."""
    name: Any = None
    """The analysis's name in `output`; by default its kind."""
    overwrite: bool = False
    """Discard what `output` holds under this name."""
    client: Any = None
    """A `distributed.Client` whose workers see the study and the output. By default this machine computes."""
    workers: Any = None
    """How many of this machine's cores to use."""


@takes_keys(DecodeSpec, _RunKeys)
def decode(study: Any, **keys: Any) -> xr.Dataset:
    """Decode a column of the trial table, window by window.

    Parameters
    ----------
    study : Study, path, mne.Epochs, or mapping of subject to mne.Epochs
        The recordings.
    **keys

    Returns
    -------
    xarray.Dataset
        `score`, `chance` and `decision`; with permutations also `null`, p-values and `significant`.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> md.decode(study, target="verb", times=[0, 1]).score.dims
    ('metric', 'subject', 'time')
    """
    return _analyse("decode", study, **keys)


@takes_keys(EncodeSpec, _RunKeys)
def encode(study: Any, **keys: Any) -> xr.Dataset:
    """Predict each channel and window from features of the stimuli, by ridge regression.

    Parameters
    ----------
    study : Study, path, mne.Epochs, or mapping of subject to mne.Epochs
        The recordings.
    **keys

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> md.encode(study, predictors={"verb": "verb"}, times=[0, 1]).score.dims
    ('metric', 'subject', 'channel', 'time')
    """
    return _analyse("encode", study, **keys)


@takes_keys(RsaSpec, _RunKeys)
def rsa(study: Any, **keys: Any) -> xr.Dataset:
    """Compare the distances between stimuli in the recordings with those of models.

    Parameters
    ----------
    study : Study, path, mne.Epochs, or mapping of subject to mne.Epochs
        The recordings.
    **keys

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10, rejection=0)
    >>> md.rsa(study, models={"voice": "voice"}, times=[0, 1]).score.dims
    ('model', 'time')
    """
    return _analyse("rsa", study, **keys)


@takes_keys(SequenceSpec, _RunKeys)
def sequence(study: Any, **keys: Any) -> xr.Dataset:
    """Model each sentence as a sequence of states, one per word.

    Parameters
    ----------
    study : Study, path, mne.Epochs, or mapping of subject to mne.Epochs
        The recordings.
    **keys

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", design="pilot", subjects=1, repetitions=2, sensors=12, sfreq=10)
    >>> words = {"word_onsets": [0, 0.5, 1], "word_duration": 0.5}
    >>> md.sequence(study, **words, n_states=3, target="voice").score.dims[:2]
    ('metric', 'subject')
    """
    return _analyse("sequence", study, **keys)


def _analyse(
    kind: str,
    given: Any,
    /,
    output: str | Path | None = None,
    name: str | None = None,
    overwrite: bool = False,
    client: Any = None,
    workers: int | None = None,
    **keys: Any,
) -> xr.Dataset:
    if keys.setdefault("kind", kind) != kind:
        raise InputError(f"md.{kind} cannot run 'kind: {keys['kind']}'. Call the function of that name.")
    analysis, resources = parse_analysis(kind if name is None else name, keys), Resources(client, workers)
    try:
        with as_study(given, output if client is not None else None) as study:
            return run_one(partial(plan_batch, [analysis], study, overwrite=overwrite), output, resources)
    except InputError as error:
        raise InputError(str(error).removeprefix(f"Analysis {analysis.name!r}: ")) from None


def run(
    job: str | Path | Mapping[str, Any],
    *,
    study: str | Path | None = None,
    output: str | Path | None = None,
    only: Sequence[str] = (),
    overwrite: bool = False,
    client: Any = None,
    workers: int | None = None,
) -> Results:
    """Run a job, or the part of it that its output still lacks.

    Parameters
    ----------
    job : path or mapping
        A job file, or its keys.
    study, output : path, optional
        In place of the job's own.
    only : list of str, optional
        Run just these analyses.
    overwrite, client, workers
        As in `decode`.

    Returns
    -------
    mapping of str to xarray.Dataset
        The job's analyses, by name.

    Examples
    --------
    >>> import megdask as md
    >>> _ = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> list(md.run({"study": "study.zarr", "analyses": {"verb": {"target": "verb"}}}))
    ['verb']
    """
    resources = Resources(client, workers)
    loaded = load_job(job, study, output, [only] if isinstance(only, str) else only)
    return run_batch(check_job(loaded, overwrite), resources)


def confirm(
    results: str | Path,
    study: Any,
    output: str | Path,
    *,
    only: Sequence[str] = (),
    estimator: Any = None,
    overwrite: bool = False,
    client: Any = None,
    workers: int | None = None,
) -> Results:
    """Run stored analyses, unchanged, on another study.

    Parameters
    ----------
    results : path
        The result store of the exploration.
    study : Study, path, mne.Epochs, or mapping of subject to mne.Epochs
        The new recordings.
    output : path
        The result store of the confirmation.
    only : list of str, optional
        Confirm just these analyses.
    estimator : scikit-learn estimator or list of them, optional
        Any that the exploration used. A store holds no code, only a digest that they must match.
    overwrite, client, workers
        As in `decode`.

    Returns
    -------
    mapping of str to xarray.Dataset
        The attribute `confirms` of each records the exploration, and that the plan was unchanged.

    Examples
    --------
    >>> import megdask as md
    >>> size = {"subjects": 2, "repetitions": 2, "sensors": 12, "sfreq": 10}
    >>> _ = md.decode(md.simulate("first.zarr", **size), target="verb", output="explored.zarr")
    >>> second = md.simulate("second.zarr", **size, seed=1)
    >>> md.confirm("explored.zarr", second, "confirmed.zarr")["decode"].attrs["confirms"]["unchanged"]
    True
    """
    resources = Resources(client, workers)
    estimators = estimator if isinstance(estimator, list) else [] if estimator is None else [estimator]
    with as_study(study, output if client is not None else None) as opened:
        batch = plan_confirmation(Results(results).only(only), opened, Path(output), overwrite, estimators)
        return run_batch(batch, resources)


def open_results(path: str | Path) -> Results:
    """Open a result store, finished or not.

    Returns
    -------
    mapping of str to xarray.Dataset
        The analyses, by name. A swept one has a dimension per swept key.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> _ = md.decode(study, target="verb", output="results.zarr", name="verb")
    >>> md.open_results("results.zarr")["verb"].attrs["complete"]
    True
    """
    return Results(path)
