"""The labelled parts of trials that an analysis uses."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from megdask.design.codes import codes, members, same_within


@dataclass(frozen=True)
class Names:
    """What the segments' numbers stand for. `stimuli` is None where trials are independent."""

    subjects: np.ndarray
    stimuli: np.ndarray | None
    fold_values: np.ndarray
    classes: list[str]


@dataclass(frozen=True)
class Segments:
    """Arrays with one entry for each segment, by side, then by subject, then in recorded order.

    Attributes
    ----------
    subject, stimulus, fold_value
        Positions in `names`. An independent trial's stimulus is its own number.
    trial, word, origin
        The trial's position in its recording, the word's in `words`, and the sample that windows count from.
    label
        The position of a class, a number, or a row of predictors.
    within, block, stratum
        Numbers for the values of `permute_within` and of `blocks`, and for the strata of confounds.
    contrast
        The class that the label should outrank, or -1.
    profiles
        Not by segment: where labels are rows of predictors, some columns of those.
    """

    subject: np.ndarray
    side: np.ndarray
    trial: np.ndarray
    word: np.ndarray
    origin: np.ndarray
    stimulus: np.ndarray
    label: np.ndarray
    fold_value: np.ndarray
    within: np.ndarray
    block: np.ndarray
    stratum: np.ndarray
    contrast: np.ndarray
    names: Names
    profiles: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.trial)

    def take(self, chosen: np.ndarray) -> Self:
        return replace(self, **{name: getattr(self, name)[chosen] for name in _BY_SEGMENT})

    def by_subject(self) -> list[Self]:
        return [self.take(chosen) for chosen in members(self.subject)]

    def subject_name(self, segment: int = 0) -> str:
        return str(self.names.subjects[self.subject[segment]])

    def stimulus_names(self) -> np.ndarray:
        return (self.stimulus if self.names.stimuli is None else self.names.stimuli[self.stimulus]).astype(
            str
        )

    def cases(self) -> np.ndarray:
        return codes(self.stimulus, self.word)

    @property
    def shares_stimuli(self) -> bool:
        """Whether several subjects saw one stimulus."""
        return self.names.stimuli is not None and not same_within(self.subject, self.stimulus)

    @property
    def repeats_stimuli(self) -> bool:
        """Whether one subject saw a stimulus in several trials."""
        return not same_within(self.trial, self.subject, self.stimulus)


_BY_SEGMENT = [field.name for field in fields(Segments) if field.name not in ("names", "profiles")]


def joined(parts: Sequence[Segments]) -> Segments:
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in _BY_SEGMENT
    }
    return replace(parts[0], **arrays)
