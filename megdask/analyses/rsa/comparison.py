"""How RDMs are compared with the models."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from megdask.design.nulls import AlikeShuffles
from megdask.errors import InputError
from megdask.features.stimuli import Stimuli
from megdask.numerics.resampling import shuffles
from megdask.numerics.rsa.compare import KENDALL, compare
from megdask.numerics.rsa.partial import partial_correlations
from megdask.numerics.streams import Stream
from megdask.spec.rsa import RsaSpec

Arrays = dict[str, np.ndarray]
RANKING_SECONDS = 2e-8
"""Per distance."""


@dataclass(frozen=True)
class Comparison:
    """`models` is (model, pair). Permutations move each stimulus within its number in `groups`.

    They are `alike`'s where the order of the recording must be kept.
    """

    models: np.ndarray
    method: str
    partial: bool
    groups: np.ndarray
    seed: int
    alike: AlikeShuffles | None = None

    def scores(self, rdms: np.ndarray, models: np.ndarray) -> np.ndarray:
        """RDMs (..., pair) -> (model, ...)"""
        if self.partial:
            return for_each_rdm(partial(partial_correlations, models=models, method=self.method), rdms)
        return self.correlations(rdms, models)

    def correlations(self, rdms: np.ndarray, models: np.ndarray) -> np.ndarray:
        """As `scores`, but never partial."""
        return for_each_rdm(lambda rows: compare(rows, models, self.method).T, rdms)

    def orders(self, permutations: slice) -> np.ndarray:
        """(permutation, stimulus). One permutation serves all models and cells."""
        which = range(permutations.start, permutations.stop)
        if self.alike:
            stimuli = np.arange(len(self.groups))
            return self.alike.sources(which, np.ones_like(stimuli), stimuli)
        return shuffles(self.groups, (self.seed, Stream.RSA_PERMUTATIONS), which)

    @property
    def product_seconds(self) -> float:
        """Per pair, for one RDM against one model."""
        return 1e-8 if self.method in KENDALL else 5e-11


def for_each_rdm(compute: Callable[[np.ndarray], np.ndarray], rdms: np.ndarray) -> np.ndarray:
    """Apply (rdm, pair) -> (..., rdm) to RDMs of any shape. Where one is missing, the result is NaN."""
    rows = rdms.reshape(-1, rdms.shape[-1])
    missing = np.isnan(rows[:, 0])
    values = compute(np.where(missing[:, None], 0, rows) if missing.any() else rows)
    values[..., missing] = np.nan
    return values.reshape(*values.shape[:-1], *rdms.shape[:-1])


def stimulus_groups(spec: RsaSpec, stimuli: Stimuli) -> np.ndarray:
    """A number for each stimulus's value of `permute_within`."""
    if spec.permute_within:
        return stimuli.attribute(spec.permute_within).factorize()[0]
    return np.zeros(len(stimuli.labels), int)


def comparison_of(spec: RsaSpec, stimuli: Stimuli, models: np.ndarray) -> Comparison:
    groups = stimulus_groups(spec, stimuli)
    if spec.permutations and np.bincount(groups).max() < 2:
        raise InputError(
            f"No two stimuli share their {spec.permute_within!r}, so none moves. Change 'permute_within'."
        )
    return Comparison(models, spec.compare, spec.partial, groups, spec.seed)
