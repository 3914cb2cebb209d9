"""Model RDMs, from tables, columns and word vectors."""

from pathlib import Path

import numpy as np
import pandas as pd

from megdask.errors import InputError, listing
from megdask.features.stimuli import Stimuli
from megdask.numerics.rsa.compare import merge_ties
from megdask.numerics.rsa.distances import upper_triangle
from megdask.numerics.rsa.partial import collinear
from megdask.spec.rsa import RdmModel, RsaSpec
from megdask.study.names import label
from megdask.study.tables import read_square_table, why_not_numbers


def build_models(spec: RsaSpec, stimuli: Stimuli) -> np.ndarray:
    """The RDMs of all models, as (model, pair)."""
    models = np.array([_checked(name, model, stimuli) for name, model in spec.models.items()])
    if spec.partial or spec.regression:
        redundant = collinear(models, "pearson") | (spec.partial and collinear(models, spec.compare))
        if redundant.any():
            raise InputError(
                f"The models {listing(np.array(list(spec.models))[redundant])} are collinear, so "
                f"'{'partial' if spec.partial else 'regression'}' cannot tell them apart. Remove one of them."
            )
    return models


def _checked(name: str, model: RdmModel, stimuli: Stimuli) -> np.ndarray:
    try:
        rdm = _build(model, stimuli)
    except InputError as error:
        raise InputError(f"Model {name!r}: {error}") from None
    if not np.isfinite(rdm).all():
        raise InputError(
            f"Model {name!r} has no finite {model.metric} distance between "
            f"{_pair(stimuli.labels, ~np.isfinite(rdm))}. Correct their values, or change 'metric'."
        )
    rdm = merge_ties(rdm)
    if not np.ptp(rdm):
        raise InputError(
            f"Model {name!r} is constant: all chosen stimuli are {rdm[0]:g} apart, so it correlates with "
            "nothing. Remove it, or choose stimuli that it tells apart."
        )
    return rdm


def _build(model: RdmModel, stimuli: Stimuli) -> np.ndarray:
    if model.matrix:
        frame = pd.DataFrame(model.matrix.values, model.matrix.rows, model.matrix.columns, float)
        return from_square(frame, stimuli.labels)
    if model.table:
        return from_square(model.table, stimuli.labels)
    if model.levels:
        return np.max([far * _differ(stimuli.attribute(name)) for name, far in model.levels.items()], axis=0)
    if model.columns:
        return _from_columns([stimuli.attribute(name) for name in model.columns], model.metric)
    return _from_words(model, stimuli)


def from_square(table: Path | pd.DataFrame, labels: pd.Index) -> np.ndarray:
    """A labelled table's distances between these stimuli. One triangle may be empty."""
    frame, wanted = read_square_table(table), labels.map(label)
    for side, present in {"row": frame.index, "column": frame.columns}.items():
        if len(missing := wanted.difference(present)):
            raise InputError(
                f"The table has no {side} for the stimuli {listing(missing)}; it has {listing(present, 4)}. "
                "Add them, or leave them out with 'where'."
            )
    square = frame.loc[wanted, wanted].to_numpy()
    above, below = upper_triangle(square), upper_triangle(square.T)
    above, below = np.where(np.isnan(above), below, above), np.where(np.isnan(below), above, below)
    if np.isnan(above).any():
        raise InputError(f"The table has no distance between {_pair(labels, np.isnan(above))}. Fill it in.")
    if (uneven := np.abs(above - below) > 1e-6 * np.abs(above).max()).any():
        raise InputError(
            f"The table is not symmetric: {_pair(labels, uneven)} are both {above[uneven][0]:g} and "
            f"{below[uneven][0]:g} apart. Correct it, or average it with its transpose."
        )
    _check_not_similarities(square)
    return (above + below) / 2


def _check_not_similarities(square: np.ndarray) -> None:
    diagonal, others = square.diagonal(), square[~np.eye(len(square), dtype=bool)]
    if diagonal.any() and diagonal.min() >= np.nanmax(others) > np.nanmin(others):
        raise InputError(
            f"The table seems to hold similarities: its diagonal ({diagonal.min():g}) is its largest value. "
            "Give distances, such as 1 less each value. If they are distances, empty the diagonal."
        )


def _pair(labels: pd.Index, faulty: np.ndarray) -> str:
    first, second = (labels[side[faulty.argmax()]] for side in np.triu_indices(len(labels), 1))
    return f"{first!r} and {second!r}"


def _differ(values: pd.Series) -> np.ndarray:
    codes = values.factorize()[0]
    return upper_triangle(codes[:, None] != codes)


def _distances(points: np.ndarray, metric: str) -> np.ndarray:
    from scipy.spatial.distance import pdist

    return pdist(points, metric)


def _from_columns(columns: list[pd.Series], metric: str) -> np.ndarray:
    categories = [values.name for values in columns if values.dtype.kind not in "iuf"]
    if not categories:
        return _distances(np.column_stack(columns), metric)
    for values in columns if metric != "hamming" else ():
        if values.name in categories and (fault := why_not_numbers(values)):
            raise InputError(
                f"The column {values.name!r} {fault}. Write plain numbers in its table and ingest again, or "
                f"if categories are meant, say so: {{columns: {values.name}, metric: hamming}}."
            )
    if metric != "hamming" and (len(categories) < len(columns) or metric != "euclidean"):
        raise InputError(
            f"There is no {metric} distance between the categories in {listing(categories)}. Use only "
            "columns of numbers, or 'metric: hamming' to take all as categories."
        )
    return np.mean([_differ(values) for values in columns], axis=0)


def _from_words(model: RdmModel, stimuli: Stimuli) -> np.ndarray:
    assert model.vectors
    if model.words:
        return _distances(stimuli.word_vectors(model.words, model.vectors), model.metric)
    roles = stimuli.role_vectors(model.roles or (), model.vectors)
    return np.mean([_distances(vectors, model.metric) for vectors in roles], axis=0)
