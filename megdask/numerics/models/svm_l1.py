"""L1-penalised linear SVM with the squared hinge, as liblinear's: one-vs-rest and balanced."""

from functools import partial

from megdask.numerics import sparse
from megdask.numerics.models.contract import Model

MODEL = Model(partial(sparse.decide, hinge=True), sparse.seconds)
