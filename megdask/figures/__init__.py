"""Figures of results, for a paper or a notebook. Choose what to draw with xarray's `sel`."""

from megdask.figures.contrasts import bayes_factors, covariate, difference
from megdask.figures.cortex import cortex
from megdask.figures.courses import time_course
from megdask.figures.encoding import unique_shares
from megdask.figures.folds import subject_folds
from megdask.figures.frequencies import time_frequency
from megdask.figures.maps import generalization, region_map
from megdask.figures.matrices import confusion, connectivity, rdm, states, transitions
from megdask.figures.regression import regression
from megdask.figures.searchlights import scalp, source_map
from megdask.figures.sensors import patterns
from megdask.figures.sweeps import sweep
from megdask.figures.traces import evoked

__all__ = [
    "bayes_factors",
    "confusion",
    "connectivity",
    "cortex",
    "covariate",
    "difference",
    "evoked",
    "generalization",
    "patterns",
    "rdm",
    "region_map",
    "regression",
    "scalp",
    "source_map",
    "states",
    "subject_folds",
    "sweep",
    "time_course",
    "time_frequency",
    "transitions",
    "unique_shares",
]
