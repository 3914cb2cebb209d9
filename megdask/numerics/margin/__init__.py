"""L2-penalised margin classifiers: minimise |w|^2 / 2 + C sum_i c_i loss(y_i f_i), with balanced weights c.

The loss is logistic, with a free intercept, or the squared hinge, with one penalised as in liblinear.
"""
