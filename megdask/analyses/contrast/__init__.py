"""Tests across subjects on the scores of other analyses: paired, between groups, or with a covariate."""
