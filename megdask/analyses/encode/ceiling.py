"""The noise ceiling: what a model that knew each stimulus's true response would score."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr

from megdask.analyses.encode.encoder import Encoder
from megdask.analyses.encode.outputs import of_every_place
from megdask.analyses.encode.scores import Outputs
from megdask.analyses.encode.stages import cell_dims, map_dims
from megdask.analyses.setup import Setup
from megdask.design.assembly import Assembly
from megdask.design.codes import same_within
from megdask.features.measure import measure
from megdask.features.reader import Features
from megdask.features.signals import SIGNALS
from megdask.numerics.pooling import mean_matrix
from megdask.plan.axes import sizes_of
from megdask.plan.cells import CellByCell, frequency_of
from megdask.plan.stages import Cost, Preparation, Region, Stage, Variable, Workspace
from megdask.spec.encode import EncodeSpec


@dataclass(frozen=True)
class Repetitions:
    """One subject's single trials and their stimuli.

    `noise_share` is the part of a trial's noise variance that is left in a test sample, on average.
    """

    trials: Features
    stimuli: np.ndarray
    noise_share: float
    outputs: Outputs


def reliability(trials: np.ndarray, stimuli: np.ndarray, noise_share: float) -> np.ndarray:
    """The share of each feature's variance that stimuli account for, by a one-way analysis of variance."""
    counts, centred = np.bincount(stimuli), trials - trials.mean(0, dtype=float)
    means = mean_matrix(stimuli, np.arange(len(stimuli)), np.float64) @ centred
    noise = ((centred - means[stimuli]) ** 2).sum(0) / (len(stimuli) - len(counts))
    between = counts @ means**2 / (len(counts) - 1)
    usual_count = (len(stimuli) - counts @ counts / len(stimuli)) / (len(counts) - 1)
    signal = np.maximum(between - noise, 0) / usual_count
    total = signal + noise_share * noise
    return signal / np.where(np.ptp(trials, axis=0) > 0, total, np.nan)


@dataclass(frozen=True)
class Ceiling:
    """Computes one subject's and frequency's `noise_ceiling`. Only `r` and `r2` have one."""

    subjects: tuple[Repetitions | None, ...]
    metrics: tuple[str, ...]
    has_outputs: bool

    def __call__(self, workspace: Workspace, cell: Region) -> dict[str, np.ndarray] | None:
        if (subject := self.subjects[cell["subject"].start]) is None:
            return None
        features = subject.trials.at(None, frequency_of(cell))
        windows = features.load(workspace, cell["time"])
        shares = np.stack([reliability(trials, subject.stimuli, subject.noise_share) for trials in windows])
        ceilings = {"r2": subject.outputs.means(shares), "r": subject.outputs.means(np.sqrt(shares))}
        ceiling = np.stack([ceilings.get(name, np.nan * ceilings["r"]) for name in self.metrics])
        return {"noise_ceiling": ceiling if self.has_outputs else ceiling[:, 0]}


def ceiling_stage(spec: EncodeSpec, encoder: Encoder, labels: xr.Dataset, setup: Setup) -> list[Stage]:
    """None unless some subject has stimuli that repeat, and the signal is as it was recorded."""
    wanted = spec.noise_ceiling and {"r", "r2"} & set(spec.metrics)
    if not wanted or spec.confounds or SIGNALS[spec.signal].matrices:
        return []
    by_subject = zip(setup.layout.assemblies, encoder.encodings, strict=True)
    found = [_repetitions(setup, assembly, encoding.outputs) for assembly, encoding in by_subject]
    subjects = tuple(repetitions for repetitions, _ in found)
    inputs = tuple(preparation for _, preparations in found for preparation in preparations)
    if not inputs:
        return []
    writes = {"noise_ceiling": Variable(("metric", *map_dims(labels)), "The score of a perfect model.")}
    cells, ceiling = cell_dims(encoder, labels), Ceiling(subjects, encoder.metrics, bool(encoder.output_dim))
    compute = CellByCell(ceiling, cells, writes, sizes_of(labels))
    values = max(len(subject.stimuli) * subject.trials.size for subject in subjects if subject)
    return [Stage("noise ceiling", writes, compute, (*cells, "time"), partial(_cost, values), inputs)]


def _repetitions(
    setup: Setup, assembly: Assembly, outputs: Outputs
) -> tuple[Repetitions | None, list[Preparation]]:
    """A subject's, and what they read. None unless stimuli repeat, each with one set of values."""
    (pooling,), design = assembly.train, assembly.design
    distinct, stimuli = np.unique(design.train.cases[pooling.rows], return_inverse=True)
    predictor_rows = design.labellings(None)[0][:, 0]
    if len(distinct) == len(stimuli) or not same_within(predictor_rows, design.train.cases):
        return None, []
    name, rows = pooling.subject, np.arange(len(stimuli))
    subject, space = setup.subjects[name], setup.spaces[name]
    windows = replace(setup.sides[0].windows[name], origins=pooling.origins)
    preparations, reader = measure(setup.spec, subject, pooling.trials, rows, space, windows)
    trials = of_every_place(Features((reader,), rows))
    return Repetitions(trials, stimuli, _noise_share(assembly), outputs), preparations


def _noise_share(assembly: Assembly) -> float:
    (pooling,), samples = assembly.test, assembly.design.test
    shares = 1 / np.bincount(pooling.rows)
    shares = shares if pooling.averages is None else pooling.averages**2 @ shares
    return float(np.average(shares, weights=samples.weights))


def _cost(values: int, block: Mapping[str, int]) -> Cost:
    return Cost(0.01 + 1e-8 * values * math.prod(block.values()), values * (8 * block["time"] + 32))
