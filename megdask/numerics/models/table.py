"""Every model, by its name in a job. All classifiers are one-vs-rest or Gaussian, with balanced classes."""

from functools import partial

from megdask.numerics.margin import fitting as margin
from megdask.numerics.models import lda, naive_bayes, ridge, sparse
from megdask.numerics.models.contract import Model
from megdask.numerics.stacked import solvers as stacked

MODELS = {
    "logistic": Model(
        partial(margin.decide, hinge=False), margin.seconds, by_gram=True, stacked=stacked.logistic
    ),
    "svm": Model(partial(margin.decide, hinge=True), margin.seconds, by_gram=True, stacked=stacked.svm),
    "logistic_l1": Model(partial(sparse.decide, hinge=False), sparse.seconds),
    "svm_l1": Model(partial(sparse.decide, hinge=True), sparse.seconds),
    "ridge": Model(ridge.decide, ridge.seconds, by_gram=True, stacked=stacked.ridge),
    "lda": Model(lda.decide, lda.seconds, stacked=stacked.lda),
    "naive_bayes": Model(naive_bayes.decide, naive_bayes.seconds, linear=False),
}
