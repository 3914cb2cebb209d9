"""What is known of each stimulus: its attributes, its words' vectors, or its row in a table of features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from megdask.errors import InputError, listing, unknown
from megdask.features.vectors import mean_vectors, read_vectors
from megdask.study.cells import MAX_BYTES, WORKBOOKS
from megdask.study.names import check_unambiguous, find_column, label
from megdask.study.tables import Table, read_table

_MOST_FEATURE_BYTES = 2**31


@dataclass(frozen=True)
class Stimuli:
    """`labels` in the analysis's order, and a table whose rows are indexed by stimulus and may repeat it."""

    labels: pd.Index
    table: pd.DataFrame

    def attribute(self, name: str, gaps: bool = False) -> pd.Series:
        """Each stimulus's value in a column. Only with `gaps` may it be missing."""
        if (found := find_column(self.table.columns, name)) is None:
            raise unknown("column of the trials or of 'stimuli'", name, self.table.columns)
        check_unambiguous(self.table, found)
        values = self.table[found].groupby(level=0)
        varied = values.nunique(dropna=False)[self.labels] > 1
        if varied.any():
            raise InputError(
                f"The column {name!r} differs between the trials of stimulus {varied.idxmax()!r}. "
                "Use a column that describes the stimuli, or name another in 'stimulus'."
            )
        first = values.first()[self.labels]
        if first.isna().any() and not gaps:
            raise InputError(
                f"The column {name!r} is empty for the stimuli {listing(first.index[first.isna()])}. "
                "Fill it, or leave them out with 'where'."
            )
        return first

    def word_vectors(self, columns: Sequence[str], path: Path) -> np.ndarray:
        """(stimulus, dimension): the mean vector of each stimulus's words in these columns."""
        bags = self._bags(columns)
        return mean_vectors(bags, read_vectors(path, bags))

    def role_vectors(self, columns: Sequence[str], path: Path) -> list[np.ndarray]:
        """(stimulus, dimension) for each column that has words."""
        vectors = read_vectors(path, self._bags(columns))
        return [mean_vectors(cells, vectors) for cells in map(self._words, columns) if any(cells)]

    def _words(self, column: str) -> list[list[str]]:
        return [[] if pd.isna(cell) else label(cell).split() for cell in self.attribute(column, gaps=True)]

    def _bags(self, columns: Sequence[str]) -> list[list[str]]:
        by_stimulus = zip(*map(self._words, columns), strict=True)
        bags = [[word for cell in cells for word in cell] for cells in by_stimulus]
        if empty := [stimulus for stimulus, bag in zip(self.labels, bags, strict=True) if not bag]:
            raise InputError(f"The stimuli {listing(empty)} have no word. Add a column that has theirs.")
        return bags


def numbers_first(labels: Iterable[str]) -> pd.Index:
    """The distinct labels: numbers by value, then the others alphabetically."""
    index = pd.Index(sorted(set(labels)))
    return index[np.argsort(np.asarray(pd.to_numeric(index, errors="coerce"), float), kind="stable")]


def read_stimuli(table: Table, labels: pd.Index) -> Stimuli:
    """These stimuli's rows of a table that names them in a column `stimulus`, or an unnamed first one."""
    frame = read_table(table, text=["stimulus", "index"])
    names = _names_column(frame)
    frame = frame.rename(columns={names: "stimulus"}).set_axis(frame[names].map(label).to_numpy())
    _check_rows(frame, labels)
    return Stimuli(labels, frame[frame.index.isin(labels)])


def _names_column(frame: pd.DataFrame) -> str:
    names = find_column(frame.columns, "stimulus") or find_column(frame.columns, "index")
    if names is None:
        raise InputError(f"The table needs a column 'stimulus'; it has {listing(frame.columns)}.")
    return names


def _check_rows(frame: pd.DataFrame, labels: pd.Index) -> None:
    if len(missing := labels.difference(frame.index)):
        raise InputError(
            f"The table has no row for the stimuli {listing(missing)}. Add them, or change 'where'."
        )


def read_features(table: Path | pd.DataFrame, labels: pd.Index) -> pd.DataFrame:
    """Finite numbers, (stimulus, feature) in the order of `labels`, such as a network's activations."""
    cells = table if isinstance(table, pd.DataFrame) else _feature_file(table)
    if names := find_column(cells.columns, "stimulus"):
        cells = cells.set_index(names)
    cells = cells.set_axis(cells.index.map(label))
    _check_rows(cells, labels)
    if len(repeated := cells.index[cells.index.duplicated()].intersection(labels)):
        raise InputError(f"The table has more than one row for {listing(repeated)}. Keep one.")
    if not len(cells.columns):
        raise InputError("The table has no features beside its column 'stimulus'. Check its separator.")
    features = cells = cells if cells.index.equals(labels) else cells.loc[labels]
    if any(dtype.kind != "f" for dtype in set(cells.dtypes)):
        features = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    for row, column in np.argwhere(~np.isfinite(features.to_numpy()))[:1]:
        raise InputError(
            f"The table must hold finite numbers, but stimulus {cells.index[row]!r} has "
            f"{str(cells.iat[row, column])!r} in the column {cells.columns[column]!r}. Correct or remove it."
        )
    return features


def _feature_file(path: Path) -> pd.DataFrame:
    """Indexed by stimulus. A program wrote a very large file, so it is plain, with the stimuli first."""
    if not path.is_file() or path.stat().st_size <= MAX_BYTES or path.suffix.lower() in WORKBOOKS:
        frame = read_table(path, text=["stimulus", "index"])
        return frame.set_index(_names_column(frame))
    if path.stat().st_size > _MOST_FEATURE_BYTES:
        raise InputError(f"{path} is larger than {_MOST_FEATURE_BYTES >> 30} GiB. Keep fewer features.")
    try:
        return pd.read_csv(
            path,
            sep="\t" if path.suffix.lower() == ".tsv" else ",",
            index_col=0,
            dtype={0: str},
            keep_default_na=False,
        )
    except ValueError as error:
        raise InputError(f"{path} is no plain CSV or TSV file ({error}). Write it again.") from None
