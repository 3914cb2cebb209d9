"""Drift fits a model that follows the recording's order. Its test is refused, or keeps that order."""

import numpy as np
from scipy.special import ndtri

from megdask.analyses.rsa.comparison import stimulus_groups
from megdask.design.nulls import AlikeShuffles, Shuffles
from megdask.errors import InputError, listing
from megdask.features.stimuli import Stimuli
from megdask.numerics.fold import centred
from megdask.numerics.rsa.compare import encode
from megdask.numerics.rsa.distances import square_form
from megdask.numerics.rsa.order import order_evidence
from megdask.spec.rsa import RsaSpec

_CERTAIN_ODDS = 1e4
_SUSPECT_P, _PILOT_SHUFFLES, _AXES = 0.025, 200, 8
_ROUNDING = 1e-9
_SORTED = "If the trials were merely sorted, and not recorded so, set 'blocks: null'."


def check_order(spec: RsaSpec, stimuli: Stimuli, models: np.ndarray, shown: dict[str, np.ndarray]) -> None:
    """`shown` has each subject's stimuli in recorded order."""
    if not (spec.permutations and shown) or spec.blocks is None:
        return
    groups = stimulus_groups(spec, stimuli)
    if cause := _confound(spec, models, shown, groups):
        raise InputError(
            f"{cause} If the stimuli came in blocks, and at random within each, name the blocks' column in "
            f"'permute_within'. Otherwise no test is valid: set 'permutations: 0'. {_SORTED}"
        )
    # Flipping the subjects' signs takes no account of the groups.
    if spec.contrasts and groups.any() and (cause := _confound(spec, models, shown, np.zeros_like(groups))):
        raise InputError(f"{cause} 'permute_within' does not protect 'contrasts': remove them. {_SORTED}")


def _confound(spec: RsaSpec, models: np.ndarray, shown: dict[str, np.ndarray], groups: np.ndarray) -> str:
    """A sentence on the models that certainly follow the order; empty if none does."""
    evidence = np.array([order_evidence(model, list(shown.values()), groups) for model in models])
    # All subjects together are one test, and each alone is one of several.
    rivals = len(models) * np.array([1] + [len(shown)] * len(shown))
    certain = evidence > np.log(_CERTAIN_ODDS * rivals)
    if not certain.any():
        return ""
    names, subjects = np.array(list(spec.models)), np.array(list(shown))
    alone = subjects[certain[:, 1:].any(0)].tolist()
    where = f" in subject {listing(alone)}" if alone else ""
    return (
        f"Stimuli that are alike in the model {listing(names[certain.any(1)].tolist())} were recorded near "
        f"each other{where}, so slow drift alone would be significant."
    )


def alike_shuffles(
    spec: RsaSpec, stimuli: Stimuli, models: np.ndarray, shown: dict[str, np.ndarray]
) -> AlikeShuffles | None:
    """Where a model may follow the order: permutations that leave neighbouring trials as alike."""
    if spec.blocks is None or not shown:
        return None
    each = np.arange(len(stimuli.labels))
    plain = Shuffles(each, stimulus_groups(spec, stimuli), each, (spec.seed,))
    neighbours = np.concatenate([np.column_stack([order[:-1], order[1:]]) for order in shown.values()])
    neighbours = neighbours[neighbours[:, 0] != neighbours[:, 1]]
    pilot, bar = plain.permutations(range(_PILOT_SHUFFLES)), -ndtri(_SUSPECT_P / len(models))
    squares = (square_form(ranks - ranks.min()) for ranks in encode(models, "spearman").astype(float))
    suspects = [_coordinates(square) for square in squares if _nearness(square, neighbours, pilot) > bar]
    if not suspects:
        return None
    links = np.column_stack([np.zeros(len(neighbours), int), neighbours])
    return AlikeShuffles.of(plain, links, each[None], np.hstack(suspects))


def _nearness(square: np.ndarray, neighbours: np.ndarray, pilot: np.ndarray) -> float:
    """The z of how near neighbouring trials lie in a model, against shuffles of its stimuli."""
    links, counts = np.unique(neighbours.min(1) * len(square) + neighbours.max(1), return_counts=True)
    first, second = np.divmod(links, len(square))
    shuffled = np.array([counts @ square[order[first], order[second]] for order in pilot])
    spread = shuffled.std() if np.ptp(shuffled) > _ROUNDING * abs(shuffled).max() else np.inf
    return float((shuffled.mean() - counts @ square[first, second]) / spread)


def _coordinates(square: np.ndarray) -> np.ndarray:
    """(stimulus, axis) points of total variance 1, whose squared distances go with the model's."""
    variances, axes = np.linalg.eigh(-centred(square))
    points = axes[:, -_AXES:] * np.sqrt(variances[-_AXES:].clip(0))
    return points * np.sqrt(len(points)) / np.linalg.norm(points)
