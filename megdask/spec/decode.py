"""The keys of a decoding analysis."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from megdask.spec.analysis import Names, Times
from megdask.spec.base import NULLS, OneOrMore, Spec, refuse
from megdask.spec.design import CrossValidatedSpec, Word
from megdask.spec.model import ModelSpec
from megdask.spec.signal import Components, SignalKeys
from megdask.spec.vector import Vector
from megdask.spec.where import Where

Metric = Literal[
    "rank_accuracy",
    "accuracy",
    "balanced_accuracy",
    "auc",
    "f1",
    "binding",
    "r",
    "r2",
    "two_vs_two",
    "retrieval",
    "angular",
]
_OF_NUMBERS = ("r", "r2", "two_vs_two", "retrieval", "angular")


class TestSide(Spec):
    """The test side of cross-decoding. A key that is left out is as in training."""

    __test__ = False

    where: Where | None = None
    """The trials to test on."""
    align: str | None = None
    """Column of onsets that become time 0."""
    times: Times | None = None
    """`[start, stop]` in seconds."""
    target: str | None = None
    """Column with the test labels."""

    @model_serializer(mode="wrap")
    def _given_keys(self, dump: Any) -> dict[str, Any]:
        # `align: null` and no `align` mean different things.
        return {key: value for key, value in dump(self).items() if key in self.model_fields_set}


class DecodeSpec(SignalKeys, CrossValidatedSpec):
    """Keys of `kind: decode`."""

    kind: Literal["decode"] = "decode"
    """`decode`, the default."""
    target: str | Vector | None = None
    """The column to decode. For a vector target, a list of numeric columns, or these keys."""
    circular: PositiveFloat | None = None
    """The period of an angular target, such as 360."""
    words: Annotated[list[Word], Field(min_length=1)] | None = None
    """In place of `target`, `[{onset, label}, ...]`: each word of a sentence becomes a sample."""
    classes: Annotated[list[str], Field(min_length=2)] | None = None
    """Decode only these classes. For `condition`, they may be tags, as in MNE."""
    subjects: Literal["separate", "concatenate", "across"] = "separate"
    """`separate`: a model for each subject. `concatenate`: one model, with all subjects' channels as its
    features. `across`: train on the other subjects, and test on each."""
    recentre: bool = False
    """With `across`: first whiten each subject by its own mean covariance."""
    trials_per_class: PositiveInt | None = None
    """Train on a seeded subset of this many trials per class and subject; by default on all."""
    average_groups: Annotated[int, Field(ge=2)] | None = None
    """Average random groups of this many trials within class and fold."""
    confounds: Names | None = None
    """Columns, of numbers or of categories, to regress out of the features in each training fold."""
    whiten: bool = False
    """Whiten the channels by the training fold's shrunk covariance, averaged over windows."""
    components: Components | None = None
    """Keep this many principal components; if under 1, this share of the variance. For `csp`, the number of
    filters, by default 4."""
    model: ModelSpec = ModelSpec()
    """A model's name, or these keys. For a vector or an angle the default is `ridge`."""
    metrics: Annotated[list[Metric], OneOrMore, Field(min_length=1)] = ["rank_accuracy"]
    """`r` and `r2` make it a regression. The default for a vector is `r`, and for an angle `angular`."""
    contrast: str | None = None
    """For `binding`: column with the label that the true one should outrank."""
    pairwise: bool = False
    """Decode every pair of classes."""
    generalize: bool = False
    """Test each window's model on every window."""
    subject_folds: bool = False
    """With `concatenate`: also score with each subject left out in turn."""
    test: TestSide | None = None
    """Cross-decoding: test on other trials, times or labels. A key that is left out is as in training."""
    confusion: bool = False
    """Keep the confusion matrix at any size, and also give it at each test time and with p-values."""
    decisions: bool | None = None
    """Keep the held-out `decision` values. By default they are kept up to 20 million a subject."""
    patterns: bool = False
    """Keep the activation patterns, which show the channels that carry the effect."""
    weights: bool = False
    """Keep `weight` and `intercept` in the recording's units, for `md.predict`."""

    @property
    def regression(self) -> bool:
        return self.metrics[0] in _OF_NUMBERS

    @property
    def has_parts(self) -> bool:
        """Whether the target is a vector, or an angle's cosine and sine."""
        return isinstance(self.target, Vector) or self.circular is not None

    @property
    def test_side(self) -> Self | None:
        """The keys as they hold for the test side of a cross-decoding."""
        return self.model_copy(update=self.test.model_dump()) if self.test else None

    @field_validator("target", mode="wrap")
    @classmethod
    def _column_or_vector(cls, given: Any, validate: Any, info: ValidationInfo) -> Any:
        """Validated as a union, a fault in a vector would be told as that of a column's name."""
        return Vector.model_validate(given, context=info.context) if _is_vector(given) else validate(given)

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_parts(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        angle = str(given.get("circular")) not in (*NULLS, "None")
        if not (angle or _is_vector(given.get("target"))):
            return given
        model = given.get("model", {})
        model = {"name": "ridge"} | model if isinstance(model, dict) else model
        return {"metrics": ["angular" if angle else "r"]} | given | {"model": model}

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        vector, matching = isinstance(self.target, Vector), {"two_vs_two", "retrieval"} & set(self.metrics)
        refuse(self.circular and not isinstance(self.target, str), "'circular' needs one column as 'target'.")
        refuse(
            self.has_parts and not self.regression,
            "A vector or an angle has no classes. Score it by 'r', 'two_vs_two', 'retrieval' or 'angular'.",
        )
        refuse(matching and not vector, "'two_vs_two' and 'retrieval' need a vector as 'target'.")
        refuse("angular" in self.metrics and not self.circular, "'angular' needs the period in 'circular'.")
        refuse(
            self.has_parts and (self.weights or (self.test and self.test.target)),
            "A vector or an angle takes neither 'weights' nor 'test.target'; remove that key.",
        )
        return self

    @model_validator(mode="after")
    def _labels_fit(self) -> Self:
        refuse(
            (self.target is None) == (self.words is None),
            "Give 'target', the column to decode, or else 'words'.",
        )
        refuse(
            self.words and (self.align or self.test),
            "'words' sets each sample's onset and label; remove 'align' and 'test'.",
        )
        refuse(
            self.test and "target" in self.test.model_fields_set and self.test.target is None,
            "'test.target' cannot be null. Remove it to test on the training target.",
        )
        return self

    @model_validator(mode="after")
    def _metrics_fit(self) -> Self:
        regressor = self.model.name == "ridge" or self.model.estimator is not None
        refuse(len(set(self.metrics)) < len(self.metrics), "A metric is listed twice; remove one.")
        refuse(
            any((metric in _OF_NUMBERS) != self.regression for metric in self.metrics),
            "'r' and 'r2' score a regression, the other metrics a classifier; use two analyses.",
        )
        refuse(
            self.regression and not regressor, "'r' and 'r2' need 'model: ridge' or a scikit-learn regressor."
        )
        refuse(
            self.regression and (self.pairwise or self.classes or self.average_groups),
            "A regression has no classes; remove 'pairwise', 'classes' and 'average_groups'.",
        )
        refuse(
            ("binding" in self.metrics) != (self.contrast is not None),
            "The metric 'binding' and the key 'contrast' need each other.",
        )
        refuse(
            self.contrast and (self.pairwise or self.words or self.test or self.average_groups),
            "'binding' cannot be combined with 'pairwise', 'words', 'test' or 'average_groups'.",
        )
        return self

    @model_validator(mode="after")
    def _subjects_fit(self) -> Self:
        across = self.subjects == "across"
        refuse(
            self.subjects == "concatenate" and self.instances is None,
            "'subjects: concatenate' matches subjects by stimulus and instance; add 'instances: 1' or more.",
        )
        refuse(
            self.recentre and not across, "'recentre' aligns subjects; add 'subjects: across', or remove it."
        )
        refuse(
            across and (self.patterns or self.weights),
            "'subjects: across' has a model for each held-out subject; remove 'patterns' and 'weights'.",
        )
        refuse(
            across and self.average_groups and self.cv.repeats > 1,
            "'subjects: across' holds out whole subjects, and draws groups once; remove 'cv.repeats'.",
        )
        refuse(
            self.subject_folds and self.subjects != "concatenate",
            "'subject_folds' leaves a subject out of the concatenation; add 'subjects: concatenate'.",
        )
        return self

    @model_validator(mode="after")
    def _samples_fit(self) -> Self:
        refuse(
            self.average_groups and (self.instances or self.average_test or self.words or self.test),
            "'average_groups' averages single trials; remove 'instances', 'average_test', 'words' and "
            "'test'.",
        )
        return self

    @model_validator(mode="after")
    def _outputs_fit(self) -> Self:
        refuse(
            self.confusion and (self.pairwise or self.regression),
            "'confusion' needs all classes together; remove it, or 'pairwise' and the metrics 'r' and 'r2'.",
        )
        refuse(self.decisions and self.pairwise, "'pairwise' keeps no decisions; remove one of the two keys.")
        refuse(
            (self.patterns or self.weights) and (self.pairwise or self.rois or self.searchlight),
            "'patterns' and 'weights' belong to one model over the sensors; remove them, or 'pairwise', "
            "'rois' and 'searchlight'.",
        )
        return self


def _is_vector(target: Any) -> bool:
    return not isinstance(target, str | int | float | None)
