"""Choosing the scheme that keeps a permutation test exact for a design."""

import numpy as np
import pandas as pd

from megdask.design.scheme import TRAIN_ONLY, Partition, Scheme
from megdask.design.segments import in_order
from megdask.design.units import INDEPENDENT, codes, decides, sides_of, with_items
from megdask.errors import InputError
from megdask.numerics.resampling import stratified_folds
from megdask.spec.decode import DecodeSpec

_FOLDS = 5


def draw_scheme(segments: pd.DataFrame, spec: DecodeSpec, seed: tuple[int, ...]) -> Scheme:
    """The folds and permutations of segments that have their `unit` and `item`."""
    units = _describe_units(segments, spec)
    folds, free = _folds(segments, units, spec)
    classes = codes(units, ["first", "last", "sides"])
    searching = len(spec.model.penalties) > 1
    partition = Partition.nested(folds, classes, spec.model.inner_folds if searching else 1, unions=not free)
    repeats = 1 if TRAIN_ONLY in folds else spec.cv.repeats
    items = segments.drop_duplicates("item").sort_values("item")
    if len(items) > len(units) and not (spec.words and decides(segments, ["stimulus", "word"], "item")):
        units["cell"] = units.index  # labels differ within units, and move only there
    elif repeats == 1:
        units["cell"] = codes(
            units.assign(fold=0 if free else folds, inner=_or_zero(partition.inner)), ["fold", "inner"]
        )
    moving = "unit" if len(items) == len(units) else "item"
    if spec.permute_within and not decides(segments, [moving], "within"):
        raise InputError(
            f"A stimulus or block has trials in several values of {spec.permute_within!r}, so its label "
            f"cannot move within one. Remove 'permute_within'. {INDEPENDENT}."
        )
    items = items.assign(
        owner=items["subject"] if decides(segments, ["item"], "subject") else "",
        sides=sides_of(segments, "item", len(items)),
    )
    cells = (
        codes(units, ["cell", "within", "sides", "items"]),
        codes(items, ["unit", "within", "owner", "sides"]),
    )
    scheme = Scheme(items["unit"].to_numpy(), classes, partition, repeats, *cells, seed)
    if spec.permutations:
        _check_movement(segments, scheme)
    return scheme


def group_trials(
    segments: pd.DataFrame, spec: DecodeSpec, seed: tuple[int, ...], notes: list[str]
) -> pd.DataFrame:
    """Make random groups of trials the stimuli. They are equally large, and so exchangeable."""
    size = spec.average_groups or 1
    if not (spec.cv.leave_one_out or spec.cv.repeats > 1):
        ungrouped = draw_scheme(
            segments, spec.model_copy(update={"average_groups": None, "permutations": 0}), seed
        )
        segments = segments.assign(fold_value=ungrouped.partition.folds[segments["unit"]])
    in_blocks = segments["unit"].duplicated().any()
    cells = codes(segments, ["label", "fold_value", "within", *["unit"] * int(in_blocks)])
    lots = pd.Series(np.random.default_rng((*seed, 6)).random(len(cells)), segments.index).groupby(cells)
    groups = (lots.rank().astype(int) - 1) // size
    grouped = segments.assign(cell=cells, group=groups)[groups < lots.transform("size") // size]
    if grouped["label"].nunique() < segments["label"].nunique():
        raise InputError(
            f"A class has no {size} trials in one fold to average. Lower 'average_groups' or 'cv.folds'."
        )
    if len(grouped) < len(segments):
        notes.append("average_groups left out the trials that fill no whole group.")
    grouped["stimulus"] = codes(grouped, ["cell", "group"])
    return with_items(grouped.assign(unit=codes(grouped, ["unit" if in_blocks else "stimulus"])))


def _or_zero(values: np.ndarray | None) -> np.ndarray | int:
    return 0 if values is None else values


def _describe_units(segments: pd.DataFrame, spec: DecodeSpec) -> pd.DataFrame:
    """One row per unit. `first` and `last` are its usual label on each side, whatever moves within it."""
    units = (
        segments.drop_duplicates("unit").sort_values("unit")[["within", "fold_value"]].reset_index(drop=True)
    )
    items = segments.drop_duplicates(["item", "side", "subject"])
    for name, side in (("first", 0), ("last", segments["side"].max())):
        votes = np.zeros((len(units), 1 if spec.regression else segments["label"].max() + 2))
        own = items[items["side"] == side]
        np.add.at(votes, (own["unit"].to_numpy(), 0 if spec.regression else own["label"].to_numpy() + 1), 1)
        units[name] = pd.factorize(votes.argmax(1))[0]
    sizes = np.bincount(segments.drop_duplicates("item")["unit"])
    return units.assign(sides=sides_of(segments, "unit", len(units)), items=sizes, cell=0)


def _folds(segments: pd.DataFrame, units: pd.DataFrame, spec: DecodeSpec) -> tuple[np.ndarray, bool]:
    """Each unit's fold, and whether labels move freely between folds."""
    if spec.test and (units["sides"] < 3).all():
        return np.where(units["sides"] == 2, 0, TRAIN_ONLY), True
    if spec.cv.leave_one_out:
        return np.arange(len(units)), True
    if spec.cv.column or (spec.average_groups and spec.cv.repeats == 1):
        folds = pd.Index(in_order(units["fold_value"])).get_indexer(units["fold_value"])
        return folds, folds.max() + 1 == len(units)
    return stratified_folds(
        codes(units, ["first", "last", "sides"]), _fold_count(segments, len(units), spec)
    ), False


def _fold_count(segments: pd.DataFrame, units: int, spec: DecodeSpec) -> int:
    if spec.cv.folds and spec.cv.folds > units:
        raise InputError(f"There are {units} stimuli or blocks for {spec.cv.folds} folds. Lower 'cv.folds'.")
    if spec.cv.folds or spec.regression:
        return spec.cv.folds or min(_FOLDS, units)
    smallest = segments.drop_duplicates(["side", "label", "unit"]).groupby(["side", "label"]).size().min()
    return int(np.clip(smallest, 2, _FOLDS))


def _check_movement(segments: pd.DataFrame, scheme: Scheme) -> None:
    labels, sides = segments["label"].to_numpy(), segments["side"].to_numpy()
    cells = 2 * scheme.unit_cells[segments["unit"]] + sides, 2 * scheme.item_cells[segments["item"]] + sides
    for subject, rows in segments.groupby("subject").indices.items():
        if all(
            len(set(zip(cell[rows], labels[rows], strict=True))) == len(set(cell[rows])) for cell in cells
        ):
            raise InputError(
                f"No label of subject {subject!r} can move: each group that labels are shuffled in (a fold, "
                "an inner fold, a value of 'permute_within') holds one class. Change 'cv' or "
                "'permute_within', or fix the model's parameter."
            )
