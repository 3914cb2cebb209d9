"""The keys that give each trial a vector: a set of predictors, or a decoding's target."""

import hashlib
from typing import Any, Self

from pydantic import field_serializer, model_validator

from megdask.spec.analysis import Names
from megdask.spec.base import JobPath, Spec, is_table_path


class Vector(Spec):
    """Numbers for each trial: these keys, one or more columns, a table's path, or from Python a DataFrame."""

    columns: Names | None = None
    """Columns of the trial table. Numbers are used as they are, and categories are one-hot coded."""
    categories: Names | None = None
    """Columns that are categories even if they hold numbers."""
    table: JobPath | None = None
    """File with a row for each stimulus, named in its column `stimulus`, and a column for each number."""
    frame: Any = None
    """From Python: such a table as a DataFrame, with the stimuli as that column or as its index."""
    words: Names | None = None
    """Columns of words, whose vectors are averaged."""
    vectors: JobPath | None = None
    """Word vectors in GloVe or word2vec text form, for `words`."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        if is_table_path(short):
            return {"table": short}
        return {"frame" if hasattr(short, "columns") else "columns": short}

    @model_validator(mode="before")
    @classmethod
    def _frame_as_table(cls, given: Any) -> Any:
        if isinstance(given, dict) and hasattr(given.get("table"), "columns"):
            return given | {"table": None, "frame": given["table"]}
        return given

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = (self.columns or self.categories, self.table, self.frame, self.words)
        if sum(source is not None for source in sources) != 1:
            raise ValueError("give exactly one of: columns and categories, table, frame, words.")
        if bool(self.words) != (self.vectors is not None):
            raise ValueError("'vectors' and 'words' need each other.")
        return self

    @field_serializer("frame", when_used="json-unless-none")
    def _name_frame(self, frame: Any) -> str:
        """A store holds a digest of it."""
        if isinstance(frame, str):
            return frame
        from pandas.util import hash_pandas_object

        content = hash_pandas_object(frame).to_numpy().tobytes() + repr(list(frame.columns)).encode()
        return f"DataFrame #{hashlib.sha256(content).hexdigest()[:12]}"
