"""The stimuli of a simulated study, the effects planted by default, and each subject's trials."""

from pathlib import Path

import numpy as np
import pandas as pd

from megdask.errors import InputError, unknown
from megdask.spec.simulation import Effect, SimulationSpec

DESIGNS = ("confirmation", "pilot")
WORD_SECONDS = 0.5
WORDS = 5
_ALL_SENSORS, _STRONGEST = 306, 0.5
_FUNCTION_WORDS = {"a": "det", "the": "det", "was": "was", "by": "by"}
_ANIMATE = ("dog", "doctor", "student", "monkey")


def stimulus_table(design: str | pd.DataFrame) -> pd.DataFrame:
    if isinstance(design, pd.DataFrame):
        if "stimulus" not in design or design.empty or not design["stimulus"].is_unique:
            raise InputError("A design needs a column `stimulus`, and one row for each stimulus.")
        return design.reset_index(drop=True)
    if design not in DESIGNS:
        raise unknown("design", design, DESIGNS)
    table = pd.read_csv(Path(__file__).with_name("designs") / f"{design}.csv")
    words = table["text"].str.split(expand=True)
    for index in range(WORDS):
        word = words[index]
        content = pd.Series(np.where(word == table["verb"], "V", "N")).where(word.notna())
        table[f"word{index + 1}"] = word
        table[f"class{index + 1}"] = word.map(_FUNCTION_WORDS).fillna(content)
    if design == "pilot":
        for n in "12":
            table[f"animacy{n}"] = np.where(table[f"noun{n}"].isin(_ANIMATE), "animate", "inanimate")
            table[f"det{n}_onset"] = table[f"noun{n}_onset"] - WORD_SECONDS
    return table


def default_effects(table: pd.DataFrame, sensors: int) -> list[Effect]:
    """Responses to each word and a replay after the sentence, as far as the table has their columns.

    With all sensors, even 20 concatenated subjects stay below a perfect score. Fewer sensors get stronger
    effects, so that a small example still shows them.
    """
    back, left = ["left-occipital", "right-occipital"], ["left-temporal", "left-frontal"]
    onsets = np.arange(WORDS) * WORD_SECONDS
    rows = [
        *((f"class{i + 1}", None, (t + 0.05, t + 0.35), None, "class", 0.08) for i, t in enumerate(onsets)),
        *((f"word{i + 1}", None, (t + 0.05, t + 0.25), back, "word", 0.03) for i, t in enumerate(onsets)),
        *((f"det{n}", f"det{n}_onset", (0.1, 0.3), back, "det", 0.05) for n in "12"),
        *((f"noun{n}", f"noun{n}_onset", (0.1, 0.4), back, "noun", 0.08) for n in "12"),
        *((f"animacy{n}", f"noun{n}_onset", (0.2, 0.45), left, "animacy", 0.05) for n in "12"),
        ("verb", "verb_onset", (0.1, 0.4), back, "verb read", 0.08),
        ("verb", "last_word_onset", (0.5, 1.1), left, None, 0.07),
        ("agent", "last_word_onset", (0.7, 1.3), left, None, 0.11),
        ("patient", "last_word_onset", (0.7, 1.3), left, None, 0.08),
        ("voice", "last_word_onset", (1.2, 1.8), ["left-parietal", "right-parietal"], None, 0.045),
    ]
    keys = "column", "align", "times", "sensors", "code", "strength"
    usable = [
        dict(zip(keys, row, strict=True)) for row in rows if row[0] in table and row[1] in (None, *table)
    ]
    return [Effect.parse(effect | {"strength": _strength(effect, sensors)}) for effect in usable]


def _strength(effect: dict, sensors: int) -> float:
    strongest = _STRONGEST / 2 if effect["code"] == "word" else _STRONGEST
    return min(effect["strength"] * _ALL_SENSORS / sensors, strongest)


def column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table:
        raise unknown("column", name, table.columns)
    return table[name]


def draw_trials(table: pd.DataFrame, spec: SimulationSpec, rng: np.random.Generator) -> pd.DataFrame:
    """One subject's trials, indexed by their stimulus's row: each repetition shuffled, some rejected."""
    rows = np.array([rng.permutation(len(table)) for _ in range(spec.repetitions)])
    luck = rng.random((spec.repetitions, len(table)))
    # A stimulus's two luckiest trials always stay, so that it can give two instances.
    kept = (luck >= _rejection_rates(table, spec)) | ((-luck).argsort(axis=0).argsort(axis=0) < 2)
    runs = 1 + np.arange(spec.repetitions) * min(spec.runs, spec.repetitions) // spec.repetitions
    trials = table.iloc[rows.ravel()].assign(run=runs.repeat(len(table)))
    return trials[np.take_along_axis(kept, rows, axis=1).ravel()]


def _rejection_rates(table: pd.DataFrame, spec: SimulationSpec) -> np.ndarray:
    if not isinstance(spec.rejection, dict):
        return np.full(len(table), spec.rejection)
    rates = np.zeros(len(table))
    for name, by_value in spec.rejection.items():
        values = column(table, name).astype(str)
        for value, rate in by_value.items():
            if not (values == value).any():
                raise unknown(f"value of {name}", value, values.dropna().unique())
            rates = np.maximum(rates, rate * (values == value).to_numpy())
    return rates
