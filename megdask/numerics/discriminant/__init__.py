"""Linear discriminant analysis as scikit-learn's `lsqr` solver defines it, with equal priors.

The covariance is the mean of the K classes' covariances, each shrunk by itself. It always has the form

    sum over samples of weight[class] * (x - mean[class]) (x - mean[class])' + diag(diagonal).
"""
