"""What a reader of a result must be told beside its numbers."""

from pathlib import Path

import xarray as xr

from megdask.inference.group import FEWEST_TO_AGREE
from megdask.results.sweeps import spec_of


def span_caveat(result: xr.Dataset) -> list[str]:
    """What a reader of this result's significant spans must know, if anything."""
    spec = spec_of(result)
    clustered = spec["permutations"] and spec["correction"] in ("cluster", "tfce") and "time" in result.dims
    caveat = "A cluster test shows that there is an effect; its spans do not locate the onset or the end."
    return [caveat] if clustered else []


def has_group_test(result: xr.Dataset) -> bool:
    return "group_p" in result and result.sizes.get("subject", 1) > 1 and bool(result.group_p.notnull().any())


def group_caveat(result: xr.Dataset) -> list[str]:
    """What the group's test does not say, where it did not ask the subjects to agree."""
    if not has_group_test(result):
        return []
    count = result.sizes["subject"]
    if count < FEWEST_TO_AGREE:
        return [f"With only {count} subjects, the group test speaks of them alone, and not of a population."]
    if spec_of(result).get("group_test", "any") == "any":
        return ["The group test shows that some subject has an effect, and not that the subjects agree."]
    return []


def confirmation_notes(result: xr.Dataset) -> list[str]:
    """Which exploration the result confirms, if any, and whether it is independent of that."""
    if not (confirms := result.attrs.get("confirms")):
        return []
    notes = [f"The plan is that of {Path(confirms['results']).name}, unchanged."]
    if shared := confirms["shared_subjects"]:
        notes.append(
            f"{shared} of the subjects were also in the exploration, so this is not independent of it."
        )
    return notes
