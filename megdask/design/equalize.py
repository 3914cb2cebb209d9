"""Equal numbers of trials per stimulus, where a trial count would otherwise give the class away."""

import numpy as np
import pandas as pd

from megdask.spec.decode import DecodeSpec

_CASE = ["subject", "side", "stimulus", "word"]
# Random rejection leaves counts exchangeable and so does no harm. Classes' mean counts must differ beyond
# chance and by `_SLIGHT`, or by `_GROSS` however few the stimuli.
_SLIGHT, _GROSS, _CHANCE = 1.03, 1.5, 0.01


def equalize(segments: pd.DataFrame, spec: DecodeSpec, notes: list[str]) -> pd.DataFrame:
    """Keep a seeded subset of each stimulus's trials: the first ones would differ in time by class."""
    if spec.equalize is False or not segments.duplicated(_CASE).any():
        return segments
    if spec.equalize == "auto" and not _counts_tell_class(_cases(segments), spec.regression, _GROSS):
        return segments
    lots = np.random.default_rng([spec.seed, 1]).random(segments["trial"].max() + 1)[segments["trial"]]
    by_case = segments.assign(lot=lots).groupby(_CASE)["lot"]
    fewest = by_case.transform("size").groupby([segments["subject"], segments["side"]]).transform("min")
    kept = by_case.rank() <= fewest
    if not kept.all():
        left_out, total = (
            len(part.drop_duplicates(["subject", "trial"])) for part in (segments[~kept], segments)
        )
        counts = f"{fewest.min()}" + (
            f" to {fewest.max()}, by subject" if fewest.max() > fewest.min() else ""
        )
        notes.append(
            f"equalize left out {left_out} of {total} trials, so that each stimulus has equally many "
            f"({counts})."
        )
    return segments[kept]


def absence_tells_class(segments: pd.DataFrame, regression: bool) -> bool:
    """Whether the stimuli that subjects lack altogether are mostly of some classes."""
    cases = _cases(segments)
    stimuli = cases.drop_duplicates(_CASE[1:]).drop(columns=["subject", "trials"])
    every = stimuli.merge(cases["subject"].drop_duplicates(), how="cross").merge(
        cases[[*_CASE, "trials"]], how="left"
    )
    return _counts_tell_class(every.assign(trials=every["trials"].notna().astype(int)), regression, np.inf)


def _cases(segments: pd.DataFrame) -> pd.DataFrame:
    return segments.groupby(_CASE)["label"].agg(label="first", kinds="nunique", trials="size").reset_index()


def _counts_tell_class(cases: pd.DataFrame, regression: bool, gross: float) -> bool:
    if (cases["kinds"] > 1).any():
        return False  # labels then move within stimuli, which leaves every count in place
    if regression:
        cases["label"] = cases["label"] > cases["label"].mean()
    own = [part for _, part in cases.groupby(["side", "subject"])]
    pooled = [
        part.groupby(["stimulus", "word", "label"], as_index=False)["trials"].mean()
        for _, part in cases.groupby("side")
    ]
    return any(_differ(part, _CHANCE, gross) for part in pooled) or any(
        _differ(part, _CHANCE / len(own), gross) for part in own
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
