"""The keys of a decoding's model."""

import hashlib
from typing import Annotated, Any, Literal, Self

import cloudpickle
from pydantic import (
    Field,
    PositiveInt,
    field_serializer,
    model_validator,
)

from megdask.spec.base import OneOrMore, Spec

Penalties = Annotated[list[Annotated[float, Field(ge=1e-20, le=1e20)]], OneOrMore, Field(min_length=1)]

# Model name -> the key that tunes it.
PARAMETERS = {
    "logistic": "C",
    "logistic_l1": "C",
    "svm": "C",
    "svm_l1": "C",
    "ridge": "alpha",
    "lda": "shrinkage",
    "naive_bayes": "features",
}


class ModelSpec(Spec):
    """A model: these keys, a bare name, or from Python a scikit-learn estimator."""

    name: Literal["logistic", "logistic_l1", "svm", "svm_l1", "ridge", "lda", "naive_bayes"] = "logistic"
    """The classifier, or `ridge` for a regression."""
    C: Penalties = [1.0]
    """Inverse penalty of the logistic and SVM models. A list is searched by nested cross-validation."""
    alpha: Penalties = [1.0]
    """Penalty of `ridge`. A list is searched."""
    shrinkage: Annotated[float, Field(ge=0, le=1)] | None = None
    """Shrinkage of `lda`; by default Ledoit-Wolf."""
    features: Annotated[list[PositiveInt], OneOrMore, Field(min_length=1)] | None = None
    """`naive_bayes` keeps this many features, the best by F in the training fold. A list is searched."""
    inner_folds: int = Field(default=2, ge=2, le=100)
    """Folds of the nested search."""
    estimator: Any = None
    """From Python: a scikit-learn estimator or pipeline, in place of `name`."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"name" if isinstance(short, str) else "estimator": short}

    @property
    def penalties(self) -> list[float]:
        """The values of the key that tunes the model, strongest penalty first; NaN if unset."""
        given = None if self.estimator is not None else getattr(self, PARAMETERS[self.name])
        values = given if isinstance(given, list) else [float("nan") if given is None else given]
        return sorted(set(values), reverse=self.name == "ridge")

    @model_validator(mode="after")
    def _keys_fit_model(self) -> Self:
        if self.estimator is not None and not hasattr(self.estimator, "fit"):
            raise ValueError(
                f"{self.estimator!r:.80} has no fit method. Give a model's name, or pass an estimator from "
                "Python."
            )
        tuning_key = PARAMETERS[self.name]
        for key in sorted(set(PARAMETERS.values()) - {tuning_key}):
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(
                    f"{self.name} takes {tuning_key!r}, not {key!r}. Remove it, or sweep 'model' over whole "
                    "models."
                )
        return self

    @field_serializer("estimator", when_used="json-unless-none")
    def _name_estimator(self, estimator: Any) -> str:
        from sklearn.base import clone

        return f"{estimator!r} #{hashlib.sha256(cloudpickle.dumps(clone(estimator))).hexdigest()[:12]}"
