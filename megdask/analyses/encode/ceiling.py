"""The noise ceiling: what a model that knew each stimulus's true response would score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr

from megdask.analyses.encode.encoder import Encoder
from megdask.analyses.encode.outputs import of_every_place
from megdask.analyses.encode.scores import Outputs
from megdask.analyses.encode.stages import cell_dims, map_dims
from megdask.design.assembly import Assembly
from megdask.design.gathering import Side
from megdask.features.measure import measure
from megdask.features.places import Space
from megdask.features.reader import Features
from megdask.features.signals import SIGNALS
from megdask.numerics.pooling import mean_matrix
from megdask.plan.cells import CellByCell
from megdask.plan.stages import Cost, Preparation, Region, Stage, Variable, Workspace
from megdask.spec.encode import EncodeSpec
from megdask.study.store import Subject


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
        features = subject.trials.at(None, cell["frequency"].start if "frequency" in cell else None)
        windows = features.load(workspace, cell["time"])
        shares = np.stack([reliability(trials, subject.stimuli, subject.noise_share) for trials in windows])
        ceilings = {"r2": subject.outputs.means(shares), "r": subject.outputs.means(np.sqrt(shares))}
        ceiling = np.stack([ceilings.get(name, np.nan * ceilings["r"]) for name in self.metrics])
        return {"noise_ceiling": ceiling if self.has_outputs else ceiling[:, 0]}


def ceiling_stage(
    spec: EncodeSpec,
    encoder: Encoder,
    labels: xr.Dataset,
    assemblies: Sequence[Assembly],
    subjects: Mapping[str, Subject],
    side: Side,
    spaces: Mapping[str, Space],
) -> list[Stage]:
    """None unless some subject has stimuli that repeat, and the signal is as it was recorded."""
    if (
        not spec.noise_ceiling
        or spec.confounds
        or SIGNALS[spec.signal].matrices
        or not {"r", "r2"} & set(spec.metrics)
    ):
        return []
    repeated: list[Repetitions | None] = []
    inputs: list[Preparation] = []
    for assembly, encoding in zip(assemblies, encoder.encodings, strict=True):
        (pooling,), design = assembly.train, assembly.design
        stimuli = np.unique(design.train.cases[pooling.rows], return_inverse=True)[1]
        with_labels = np.unique([design.train.cases, design.labellings(None)[0][:, 0]], axis=1)
        if not with_labels.shape[1] == stimuli.max() + 1 < len(stimuli):
            repeated.append(None)
            continue
        trials, windows = (
            np.arange(len(stimuli)),
            replace(side.windows[pooling.subject], origins=pooling.origins),
        )
        preparations, reader = measure(
            spec, subjects[pooling.subject], pooling.trials, trials, spaces[pooling.subject], windows
        )
        features = of_every_place(Features((reader,), trials))
        repeated.append(Repetitions(features, stimuli, _noise_share(assembly), encoding.outputs))
        inputs += preparations
    if not inputs:
        return []
    writes = {"noise_ceiling": Variable(("metric", *map_dims(labels)), "The score of a perfect model.")}
    cells, sizes = cell_dims(encoder, labels), {str(dim): size for dim, size in labels.sizes.items()}
    compute = CellByCell(
        Ceiling(tuple(repeated), encoder.metrics, bool(encoder.output_dim)), cells, writes, sizes
    )
    values = max(len(each.stimuli) * each.trials.size for each in repeated if each)
    return [Stage("noise ceiling", writes, compute, (*cells, "time"), partial(_cost, values), tuple(inputs))]


def _noise_share(assembly: Assembly) -> float:
    (pooling,), samples = assembly.test, assembly.design.test
    shares = 1 / np.bincount(pooling.rows)
    shares = shares if pooling.averages is None else pooling.averages**2 @ shares
    return float(np.average(shares, weights=samples.weights))


def _cost(values: int, block: Mapping[str, int]) -> Cost:
    return Cost(0.01 + 1e-8 * values * math.prod(block.values()), values * (8 * block["time"] + 32))
