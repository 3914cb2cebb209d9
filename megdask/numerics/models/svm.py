"""Linear support vector machine with the squared hinge, as liblinear's: one-vs-rest and balanced."""

from functools import partial

from megdask.numerics.margin import fitting
from megdask.numerics.models.contract import Model

MODEL = Model(partial(fitting.decide, hinge=True), fitting.seconds, by_gram=True)
