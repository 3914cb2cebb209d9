"""Equal numbers of trials: per stimulus, where a count would give the class away, and per class."""

import numpy as np
import pandas as pd

from megdask.design.codes import codes, firsts, same_within
from megdask.design.options import Options
from megdask.design.segments import Segments
from megdask.errors import InputError, counted
from megdask.numerics.streams import Stream, generator

_CASE = ["subject", "side", "stimulus", "word"]
# Random rejection leaves counts exchangeable and so does no harm. Classes' mean counts must differ beyond
# chance and by `_SLIGHT`, or by `_GROSS` however few the stimuli.
_SLIGHT, _GROSS, _CHANCE = 1.03, 1.5, 0.01


def equalize(segments: Segments, options: Options, notes: list[str]) -> Segments:
    """Keep a seeded subset of each stimulus's trials: the first ones would differ in time by class."""
    spec, case = options.spec, codes(segments.subject, segments.side, segments.stimulus, segments.word)
    if spec.equalize is False or case.max() + 1 == len(segments):
        return segments
    if spec.equalize == "auto" and (
        options.target.vectors or not _counts_tell_class(_cases(segments), options.target.numeric, _GROSS)
    ):
        return segments
    lots = generator((spec.seed,), Stream.EQUALIZING).random(segments.trial.max() + 1)[segments.trial]
    fewest = pd.Series(np.bincount(case)[case]).groupby([segments.subject, segments.side]).transform("min")
    kept = _ranks_within(lots, case) < fewest.to_numpy()
    if not kept.all():
        trials = codes(segments.subject, segments.trial)
        counts = f"{fewest.min()}" + f" to {fewest.max()}, by subject" * bool(fewest.max() > fewest.min())
        notes.append(
            f"equalize left out {len(np.unique(trials[~kept]))} of {trials.max() + 1} trials, so that each "
            f"stimulus has equally many ({counts})."
        )
    return segments.take(kept)


def limit_classes(segments: Segments, options: Options, notes: list[str]) -> Segments:
    """Keep `trials_per_class` of each subject's training trials, and on the test side none of the others."""
    wanted = options.trials_per_class
    if wanted is None:
        return segments
    training = segments.take(segments.side == 0)
    classes = codes(training.subject, training.label * options.target.has_classes)
    _check_enough(training, classes, wanted)
    surplus = _ranks_within(_keeping_order(training, classes, options.spec.seed), classes) >= wanted
    segment = codes(segments.subject, segments.trial, segments.word)
    if surplus.any():
        notes.append(f"trials_per_class left out {surplus.sum():,} of {len(training):,} trials.")
    return segments.take(~np.isin(segment, segment[segments.side == 0][surplus]))


def _keeping_order(segments: Segments, classes: np.ndarray, seed: int) -> np.ndarray:
    """Trials are spread over all stimuli, unless classes have unequally many: that count would tell them."""
    rng, case = generator((seed,), Stream.TRIALS_PER_CLASS), codes(classes, segments.cases())
    stimulus_lots = rng.random(segments.stimulus.max() + 1)[segments.stimulus]
    repetition = _ranks_within(rng.random(segments.trial.max() + 1)[segments.trial], case)
    stimuli = pd.Series(np.bincount(classes[firsts(case)])[classes]).groupby(segments.subject)
    spread = (stimuli.transform("min") == stimuli.transform("max")).to_numpy()
    return np.lexsort((repetition, segments.word, stimulus_lots, repetition * spread)).argsort()


def _ranks_within(lots: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return pd.Series(lots).groupby(groups).rank(method="first").to_numpy(int) - 1


def _check_enough(segments: Segments, classes: np.ndarray, wanted: int) -> None:
    counts = np.bincount(classes)
    if counts.min() < wanted:
        first, names = firsts(classes)[counts.argmin()], segments.names.classes
        of_class = f" of class {names[segments.label[first]]!r}" if names else ""
        raise InputError(
            f"Subject {segments.subject_name(first)!r} has {counted(counts.min(), 'trial')}{of_class}, too "
            f"few for 'trials_per_class: {wanted}'. Set it to {counts.min()} or less, or drop the subject."
        )


def absence_tells_class(segments: Segments, options: Options) -> bool:
    """Whether the shared stimuli that subjects lack altogether are mostly of some classes."""
    one_label = same_within(segments.label, segments.side, segments.stimulus, segments.word)
    if options.target.vectors or not (segments.shares_stimuli and one_label):
        return False
    seen = _seen(segments)
    return not seen["trials"].all() and _counts_tell_class(seen, options.target.numeric, np.inf)


def equalize_absence(segments: Segments, options: Options, notes: list[str]) -> Segments:
    """Leave out a seeded choice of stimuli, so that a subject has the same share of each class's."""
    seen = _seen(segments)
    if options.target.numeric:
        seen["label"] = seen["label"] > seen["label"].mean()
    by_class = seen.groupby(["subject", "side", "label"])["trials"]
    shares = by_class.transform("mean").replace(0, np.nan).groupby([seen["subject"], seen["side"]])
    wanted = np.ceil(shares.transform("min") * by_class.transform("size") - 1e-9)
    lots = generator((options.spec.seed,), Stream.EQUAL_ABSENCE).random(len(seen)) - seen["trials"]
    chosen = (
        seen[_ranks_within(lots.to_numpy(), by_class.ngroup().to_numpy()) < wanted].set_index(_CASE).index
    )
    kept = pd.MultiIndex.from_arrays([getattr(segments, name) for name in _CASE]).isin(chosen)
    notes.append(
        f"Subjects lack more stimuli of some classes than of others, so equalize left out "
        f"{np.sum(~kept):,} of {len(kept):,} trials."
    )
    return segments.take(kept)


def _seen(segments: Segments) -> pd.DataFrame:
    """As `_cases`, for all cases of a subject's sides, with `trials` 1 where it saw them and else 0."""
    cases = _cases(segments)
    stimuli = cases.drop_duplicates(_CASE[1:]).drop(columns=["subject", "trials"])
    every = stimuli.merge(cases[["subject", "side"]].drop_duplicates(), on="side")
    every = every.merge(cases[[*_CASE, "trials"]], how="left")
    return every.assign(trials=every["trials"].notna().astype(int))


def _cases(segments: Segments) -> pd.DataFrame:
    """A row for each subject's case on each side: its label, its number of labels and of trials."""
    table = pd.DataFrame({name: getattr(segments, name) for name in (*_CASE, "label")})
    return table.groupby(_CASE)["label"].agg(label="first", labels="nunique", trials="size").reset_index()


def _counts_tell_class(cases: pd.DataFrame, numeric: bool, gross: float) -> bool:
    if (cases["labels"] > 1).any():
        return False  # labels then move within stimuli, which leaves every count in place
    if numeric:
        cases["label"] = cases["label"] > cases["label"].mean()
    by_subject = [part for _, part in cases.groupby(["side", "subject"])]
    pooled = [
        part.groupby(["stimulus", "word", "label"], as_index=False)["trials"].mean()
        for _, part in cases.groupby("side")
    ]
    return any(_differ(part, _CHANCE, gross) for part in pooled) or any(
        _differ(part, _CHANCE / len(by_subject), gross) for part in by_subject
    )


def _differ(cases: pd.DataFrame, level: float, gross: float) -> bool:
    labels, counts = np.unique(cases["label"], return_inverse=True)[1], cases["trials"].to_numpy()
    means = (np.bincount(labels, counts) / np.bincount(labels))[labels]
    if means.max() <= _SLIGHT * means.min():
        return False
    from scipy.special import betainc

    classes = labels.max() + 1
    unexplained = ((counts - means) ** 2).sum() / ((counts - counts.mean()) ** 2).sum()
    # The p-value of a one-way analysis of variance.
    return (
        means.max() / gross >= means.min()
        or betainc((len(cases) - classes) / 2, (classes - 1) / 2, unexplained) < level
    )
