"""L2-penalised logistic regression: one-vs-rest and balanced."""

from functools import partial

from megdask.numerics.margin import fitting
from megdask.numerics.models.contract import Model

MODEL = Model(partial(fitting.decide, hinge=False), fitting.seconds, by_gram=True)
