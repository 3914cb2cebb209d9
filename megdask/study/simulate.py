"""Simulate a study in which the answers are known."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from megdask.errors import InputError
from megdask.spec.simulation import Effect, SimulationSpec
from megdask.study.epoched import Epoched
from megdask.study.simulation import helmet, signals
from megdask.study.simulation.design import column, default_effects, draw_trials, stimulus_table
from megdask.study.simulation.signals import Response, stream
from megdask.study.store import Study, open_study
from megdask.study.writer import existing_study, write_sources, write_study


def simulate(
    path: str | os.PathLike[str], design: str | pd.DataFrame = "confirmation", **settings: Any
) -> Study:
    """Write a simulated MEG study of sentence reading on the Neuromag sensors.

    Parameters
    ----------
    path : path
        Where to write. A simulated study there is replaced; anything else is refused.
    design : "confirmation", "pilot" or DataFrame
        The sentences of Rafidi (2018), or your own table with a `stimulus` column.
    subjects, repetitions, runs : int, default 4, 10 and 5
    sfreq : float, default 100
    times : (float, float), default (-0.2, 5.0)
        The epoch, in seconds from the first word.
    sensors : int, default 306
        How many of the sensors to keep.
    effects : list of dict, optional
        Each has `column` and `times`, and optionally `align`, `sensors`, `strength`, `code` and `geometry`.
        With `frequency`, in Hz, it is an oscillation that is not phase-locked.
        By default there are responses to the words and after the sentence; `[]` plants nothing.
    stimulus_responses : float, default 0
        Strength of a random response to each stimulus, from time 0, whose geometry subjects share.
    rejection : float or {column: {value: float}}, default 0.05
        The chance that a trial is rejected. Two trials of each stimulus always stay.
    network : True or dict, optional
        Make the background a causal graph process, with `inputs` per sensor and one network per value of
        `column`. `planted_networks` in this module returns them.
    sources : int, default 0
        How many subjects get a made-up source operator for eight `aparc` regions.
    seed : int, default 0

    Examples
    --------
    >>> import megdask as md
    >>> effect = {"column": "verb", "times": [0.2, 0.4], "sensors": "left-temporal"}
    >>> study = md.simulate("study.zarr", subjects=2, sensors=24, times=[-0.1, 0.5], effects=[effect])
    >>> study.stimulus
    'stimulus'
    """
    spec = SimulationSpec.parse(settings)
    destination = partial(_check_replaceable, Path(path))
    destination()
    world = _World(stimulus_table(design), spec)
    names = [f"{number:02}" for number in range(1, spec.subjects + 1)]
    record = world.record() | {"design": design if isinstance(design, str) else "custom"}
    subjects = ((name, world.subject(name)) for name in names)
    study = write_study(Path(path), subjects, destination, "stimulus", record)
    for name in names[: spec.sources]:
        operators = helmet.operators(world.helmet, stream(spec.seed, "sources", name))
        write_sources(study, name, operators, world.helmet.sensors.names, "aparc", {"method": "simulated"})
    return open_study(path)


def _check_replaceable(path: Path) -> None:
    old = existing_study(path)
    if old and old["simulation"] is None:
        raise InputError(f"{path} holds recordings, which a simulation never replaces. Choose another place.")


def planted_networks(study: Study) -> dict[str, pd.DataFrame]:
    """A simulated study's networks by value of their column, or under `all`: column drives row."""
    names = next(iter(study.subjects.values())).sensors.names
    networks = {}
    for value, (targets, drivers, weights) in (study.simulation or {}).get("networks", {}).items():
        matrix = np.zeros((len(names), len(names)))
        matrix[targets, drivers] = weights
        networks[value] = pd.DataFrame(matrix, names, names)
    return networks


class _World:
    """What the subjects of one simulation have in common."""

    def __init__(self, table: pd.DataFrame, spec: SimulationSpec) -> None:
        self.table, self.spec = table, spec
        self.helmet = helmet.neuromag(spec.sensors)
        first, last = (round(time * spec.sfreq) for time in spec.times)
        self.times = np.arange(first, last + 1) / spec.sfreq
        self.effects = spec.effects
        if self.effects is None:
            self.effects = [
                e for e in default_effects(table, spec.sensors) if self.helmet.pick(e.sensors).any()
            ]
        self.responses = [self._response(effect) for effect in self.effects]
        if spec.stimulus_responses:
            self.responses.append(self._stimulus_response())
        self.network_of, self.networks = self._networks()
        self.processes = {value: signals.GraphProcess(a) for value, a in self.networks.items()}

    def _response(self, effect: Effect) -> Response:
        sensors = self.helmet.pick(effect.sensors)
        if not sensors.any():
            raise InputError(f"No sensor of this simulation lies in {effect.sensors}. Raise `sensors`.")
        positions = signals.positions(effect, self.effects or [], self.table)
        courses = signals.courses(effect, self.table, self.times)
        return Response(effect.code or effect.column, positions, courses, sensors, effect.frequency)

    def _stimulus_response(self) -> Response:
        positions = stream(self.spec.seed, "stimuli").standard_normal((len(self.table), 4)) / 2
        courses = np.tile(self.spec.stimulus_responses * (self.times >= 0), (len(self.table), 1))
        return Response("stimulus responses", positions, courses, self.helmet.pick(None))

    def _networks(self) -> tuple[list[str], dict[str, np.ndarray]]:
        """Each stimulus's network by name, and the networks."""
        if not (network := self.spec.network):
            return [], {}
        values = column(self.table, network.column) if network.column else ["all"] * len(self.table)
        names, types = list(map(str, values)), self.helmet.sensors.types
        return names, {
            name: signals.draw_network(types, network.inputs, stream(self.spec.seed, "network", name))
            for name in dict.fromkeys(names)
        }

    def record(self) -> dict[str, Any]:
        edges = {v: [x.tolist() for x in (*a.nonzero(), a[a != 0])] for v, a in self.networks.items()}
        resolved = self.spec.model_copy(update={"effects": self.effects})
        return resolved.model_dump(mode="json") | {"networks": edges}

    def subject(self, name: str) -> Epoched:
        seed, sfreq, length = self.spec.seed, self.spec.sfreq, len(self.times)
        trials = draw_trials(self.table, self.spec, stream(seed, "trials", name))
        mixing = helmet.mixing(self.helmet, stream(seed, "mixing", name))
        patterns = np.zeros((len(self.table), len(mixing), len(self.responses)), np.float32)
        courses = np.zeros((len(self.table), len(self.responses), length), np.float32)
        for index, response in enumerate(self.responses):
            patterns[:, :, index] = response.patterns(mixing, stream(seed, "pattern", name, response.code))
            courses[:, index] = response.courses
        mixing, units = mixing.astype(np.float32), self.helmet.units.astype(np.float32)[:, None]

        def trial(number: int) -> np.ndarray:
            row, rng = trials.index[number], stream(seed, "noise", name, number)
            if self.processes:
                background = self.processes[self.network_of[row]].draw(length, rng)
            else:
                background = mixing @ signals.coloured_noise(mixing.shape[1], length, sfreq, rng)
            background += patterns[row] @ (courses[row] * signals.carriers(self.responses, self.times, rng))
            return np.multiply(background, units, out=background)

        def read(span: slice) -> np.ndarray:
            return np.stack([trial(number) for number in range(len(trials))[span]])

        return Epoched(read, trials.reset_index(drop=True), self.helmet.sensors, self.times, sfreq)
