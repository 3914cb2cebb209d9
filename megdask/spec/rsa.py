"""The keys of a representational similarity analysis."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from megdask.errors import unknown
from megdask.spec.analysis import AnalysisSpec, Names
from megdask.spec.base import JobPath, Spec, is_table_path
from megdask.spec.signal import SignalKeys

MAX_MODELS = 200


class Matrix(Spec):
    """A labelled square table, written out. A DataFrame or one RDM of a result becomes this."""

    rows: list[str]
    """The stimulus of each row."""
    columns: list[str]
    """The stimulus of each column."""
    values: list[list[float | None]]
    """The distances, row by row."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        if hasattr(short, "stimulus_a") and short.size == short.stimulus_a.size:
            return _from_pairs(short.stimulus_a.values, short.stimulus_b.values, short.values.ravel())
        if not hasattr(short, "columns"):
            raise ValueError(
                f"got a {type(short).__name__}, which has no labels. Give a DataFrame whose index and "
                "columns name the stimuli, a table's path, or a column of the trial table."
            )
        values = short.to_numpy(dtype=float, na_value=np.nan)
        return {
            "rows": [str(label) for label in short.index],
            "columns": [str(label) for label in short.columns],
            "values": np.ma.masked_invalid(values).tolist(),
        }

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        if len(self.values) != len(self.rows) or any(len(row) != len(self.columns) for row in self.values):
            raise ValueError(
                "'values' needs one list for each of 'rows', with a number for each of 'columns'."
            )
        return self


def _from_pairs(first: np.ndarray, second: np.ndarray, distances: np.ndarray) -> dict[str, Any]:
    """One RDM of a result fills one triangle of a table."""
    labels, places = np.unique(np.array([first.tolist(), second.tolist()]), return_inverse=True)
    values = np.full((len(labels), len(labels)), None)
    values[*places] = distances
    return {"rows": labels.tolist(), "columns": labels.tolist(), "values": values.tolist()}


class RdmModel(Spec):
    """A model RDM: these keys, a table's path, one or more columns, or from Python a DataFrame."""

    table: JobPath | None = None
    """File with a square table of distances. Its header and its first column name the stimuli."""
    matrix: Matrix | None = None
    """The same table written out: `rows`, `columns` and `values`."""
    columns: Names | None = None
    """Columns of numbers (compared by `metric`) or of categories (the share of them that differ)."""
    levels: Annotated[dict[str, PositiveFloat], Field(min_length=1)] | None = None
    """`{column: distance}`: two stimuli lie at the largest distance of the columns in which they differ."""
    words: Names | None = None
    """Bag of words: a stimulus is the mean vector of the words in these columns."""
    roles: Names | None = None
    """By role: the mean over these columns of the distance between their words' vectors."""
    vectors: JobPath | None = None
    """Word vectors in GloVe or word2vec text form, for `words` or `roles`."""
    metric: Literal["euclidean", "cityblock", "cosine", "correlation", "hamming"] = "euclidean"
    """Distance between numbers or vectors. `hamming` takes numbers as categories."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        if is_table_path(short):
            return {"table": short}
        return {"columns" if isinstance(short, str | list | tuple) else "matrix": short}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = ("table", "matrix", "columns", "levels", "words", "roles")
        if sum(getattr(self, key) is not None for key in sources) != 1:
            raise ValueError(f"give exactly one of: {', '.join(sources)}.")
        if bool(self.words or self.roles) != (self.vectors is not None):
            raise ValueError("'vectors' and either 'words' or 'roles' need each other.")
        if self.metric != "euclidean" and not (self.columns or self.vectors):
            raise ValueError("'metric' applies to 'columns', 'words' and 'roles' only; remove it.")
        return self


class RsaSpec(SignalKeys, AnalysisSpec):
    """Keys of `kind: rsa`."""

    kind: Literal["rsa"] = "rsa"
    """`rsa`."""
    models: Annotated[dict[str, RdmModel], Field(min_length=1, max_length=MAX_MODELS)]
    """`{name: model}`: the model RDMs."""
    distance: Literal["correlation", "cosine", "euclidean", "crossnobis"] = "correlation"
    """Distance between two stimuli's mean responses."""
    compare: Literal["spearman", "pearson", "kendall", "tau_a", "rho_a"] = "spearman"
    """Similarity of two RDMs. `kendall` is tau-b."""
    subjects: Literal["average", "separate"] = "average"
    """`average` compares the models with the subjects' mean RDM, and `separate` with each subject's."""
    scale: Literal["channel_type", "whiten", "none"] = "channel_type"
    """`channel_type` puts the types on one scale, `whiten` whitens the noise, and `none` keeps the units."""
    partial: bool = False
    """Score each model given all the others."""
    noise_ceiling: bool = True
    """Bound the score that a true model could reach."""
    splits: int = Field(126, ge=1, le=10_000)
    """The ceiling splits the repetitions into halves in at most this many ways, chosen by `seed`."""
    contrasts: list[tuple[str, str]] = Field(default_factory=list)
    """`[[a, b], ...]`: test across subjects whether model a fits better than model b."""
    time_similarity: bool = False
    """Compare each window's RDM with every other window's."""
    regression: bool = False
    """Fit a weight for each model, and score their sum on held-out stimuli."""
    intervals: bool = False
    """Give the group's scores confidence intervals, by a bootstrap over subjects and stimuli."""
    resamples: int = Field(1000, ge=20, le=100_000)
    """Number of bootstrap samples for `intervals`."""
    blocks: Literal["auto"] | None = "auto"
    """`auto` guards the tests against slow drift; `null` is for trials that were sorted after recording."""
    subject_rdms: bool | None = None
    """`true` stores `rdm` and `mean_rdm` at any size, and `false` never stores `rdm`. By default each is
    stored up to 1 GiB, at 8 bytes per distance."""

    @property
    def splits_trials(self) -> bool:
        """Whether the noise ceiling comes from halves of the repetitions."""
        return self.noise_ceiling and self.subjects == "average"

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.partial and len(self.models) < 2:
            raise ValueError("'partial' scores each model given the others; add a model, or remove it.")
        if self.partial and self.compare not in ("spearman", "pearson"):
            raise ValueError(f"'partial' needs 'compare: spearman' or 'pearson', not {self.compare!r}.")
        for contrast in self.contrasts:
            for name in set(contrast) - set(self.models):
                raise unknown("model in 'contrasts'", name, self.models)
            if contrast[0] == contrast[1] or self.contrasts.count(contrast) > 1:
                raise ValueError(f"the contrast {list(contrast)} must name two models, and be listed once.")
        return self
