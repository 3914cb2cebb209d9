"""L1-penalised logistic regression, as liblinear's: one-vs-rest and balanced."""

from functools import partial

from megdask.numerics import sparse
from megdask.numerics.models.contract import Model

MODEL = Model(partial(sparse.decide, hinge=False), sparse.seconds)
