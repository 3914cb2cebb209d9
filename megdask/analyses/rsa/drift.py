"""Refuse to test a model that follows the order of the recording: slow drift alone would fit it."""

import numpy as np

from megdask.analyses.rsa.comparison import stimulus_groups
from megdask.errors import InputError, listing
from megdask.features.stimuli import Stimuli
from megdask.numerics.rsa.order import order_evidence
from megdask.spec.rsa import RsaSpec

_CERTAIN_ODDS = 1e4
_SORTED = "If the trials were merely sorted, and not recorded so, set 'blocks: null'."


def check_order(spec: RsaSpec, stimuli: Stimuli, models: np.ndarray, shown: dict[str, np.ndarray]) -> None:
    """`shown` has each subject's stimuli in recorded order."""
    if not spec.permutations or spec.blocks is None:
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
