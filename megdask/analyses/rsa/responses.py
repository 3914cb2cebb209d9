"""One subject's trials, as the features between which distances are taken."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from megdask.analyses.rsa import scaling
from megdask.analyses.rsa.repetitions import Repetitions, arrange, needs_single_trials
from megdask.errors import InputError
from megdask.features.places import Places, Space
from megdask.features.reduce import Reduced, reduce_trials
from megdask.features.windows import Windows
from megdask.plan.stages import Cost, Preparation, Region, Workspace
from megdask.spec.rsa import RsaSpec
from megdask.study.store import Subject

_FEWEST_FEATURES = {"correlation": 3, "cosine": 2}


@dataclass(frozen=True)
class Responses:
    """`features` is the size of the largest place in one window. At those in `lacking` there is no RDM."""

    reduced: Reduced
    scaling: scaling.Unscaled
    repetitions: Repetitions
    features: int
    lacking: frozenset[str | None]

    def loader(self, workspace: Workspace, cell: Region, place: str | None) -> Callable[[slice], np.ndarray]:
        """Gives some windows of a cell, as (window, trial, feature)."""
        project = self.scaling.projection(workspace, place)

        def load(windows: slice) -> np.ndarray:
            values = np.ascontiguousarray(project(self.reduced.load(workspace, windows)))
            return values.reshape(*values.shape[:2], -1)

        return load

    @property
    def values(self) -> int:
        """How many numbers a window takes while it is loaded."""
        return self.reduced.rows * max(self.features, self.reduced.channels * self.reduced.width)

    @property
    def cost(self) -> Cost:
        """Of loading one window."""
        mixes = self.scaling.space.sources is not None or isinstance(self.scaling, scaling.Whitened)
        products = self.reduced.rows * self.features * self.reduced.channels if mixes else 0
        return Cost(2e-5 + 1e-9 * self.values + 5e-11 * products, 24 * self.values)


@dataclass(frozen=True)
class Chosen:
    """One subject's part. `stimuli` has each trial's, and `stop` is the sample after the last chosen."""

    subject: Subject
    trials: np.ndarray
    stimuli: np.ndarray
    windows: Windows
    stop: int
    space: Space


def prepare_responses(spec: RsaSpec, chosen: Chosen, places: Places) -> tuple[Responses, list[Preparation]]:
    subject, space, windows = chosen.subject, chosen.space, chosen.windows
    single = needs_single_trials(spec, chosen.stimuli)
    rows = np.arange(len(chosen.trials)) if single else chosen.stimuli
    stimuli = chosen.stimuli if single else np.unique(chosen.stimuli)
    types = pd.factorize(subject.channels["type"].iloc[space.channels])[0]
    # An angle does not change when all its features are divided by one number.
    angles_only = spec.distance in _FEWEST_FEATURES and not spec.partial
    scaled = spec.scale == "channel_type" and not (angles_only and (space.sources or not types.any()))
    measure_until = chosen.stop if scaled and not space.sources else None
    reduction, reduced = reduce_trials(subject, chosen.trials, rows, space.channels, windows, measure_until)
    sizes = {place: space.size(place) * reduced.width for place in places.names or [None]}
    lacking = _lacking(spec, subject, sizes)
    inputs, scale = [reduction], scaling.Unscaled(space)
    if spec.scale == "whiten":
        inputs.append(scaling.noise_covariance(reduction, reduced, stimuli))
        scale = scaling.Whitened(space, inputs[-1].key)
    elif measure_until:
        scale = scaling.ByType(space, reduced, types)
    elif scaled:
        span = windows.origins + windows.starts[0], chosen.stop - int(windows.starts[0])
        inputs.append(scaling.source_variance(subject.recording, chosen.trials, *span, space, places.names))
        scale = scaling.BySources(space, inputs[-1].key)
    return Responses(
        reduced, scale, arrange(spec, subject.name, stimuli), max(sizes.values()), lacking
    ), inputs


def _lacking(spec: RsaSpec, subject: Subject, sizes: dict[str | None, int]) -> frozenset[str | None]:
    """The places with too few features for the distance. Only some centres of a searchlight may be such."""
    lacking = [place for place, size in sizes.items() if size < _FEWEST_FEATURES.get(spec.distance, 1)]
    if lacking and (not spec.searchlight or len(lacking) == len(sizes)):
        where = (
            " at every centre" if spec.searchlight else f" in the ROI {lacking[0]!r}" if lacking[0] else ""
        )
        raise InputError(
            f"Subject {subject.name!r} has too few features{where} ({sizes[lacking[0]]}) for a "
            f"{spec.distance} distance. Use more channels, or 'distance: euclidean'."
        )
    return frozenset(lacking)
