"""Encoding models: ridge from sets of predictors to the signal."""
