"""What the states are: how often each goes with each value of an attribute of the words."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from megdask.analyses.sequence.annotations import of_sentences
from megdask.analyses.sequence.sentences import SENTENCE, name_sentences
from megdask.design.selection import select_trials, stimulus_column
from megdask.errors import InputError
from megdask.spec.analysis import AnalysisSpec
from megdask.study.store import open_study


def state_table(
    result: xr.Dataset, study: str | os.PathLike[str], columns: str | Sequence[str]
) -> xr.DataArray:
    """Count the words in each state by an attribute, such as their class.

    Parameters
    ----------
    result : xarray.Dataset
        A finished sequence analysis, or a selection from one.
    study : Study or path
        The study that it was made from.
    columns : str or list of str
        One column for each word, or one column that holds for all words of a sentence.

    Returns
    -------
    xarray.DataArray
        Counts, with the dimensions `state` and `value` in place of `stimulus` and `word`.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", design="pilot", subjects=1, repetitions=2, sensors=12, sfreq=10)
    >>> result = md.sequence(study, word_onsets=[0, 0.5], word_duration=0.5, n_states=2, target="voice")
    >>> md.state_table(result, study, ["class1", "class2"]).sum("state").values.tolist()
    [[32, 32]]
    """
    if result.attrs.get("kind") != "sequence" or not result.attrs["complete"]:
        raise InputError("`state_table` takes the result of a sequence analysis that has run to its end.")
    state = result["state"].expand_dims([dim for dim in ("stimulus", "word") if dim not in result.dims])
    words = state.sizes["word"]
    columns = [columns] * words if isinstance(columns, str) else list(columns)
    if len(columns) != words:
        raise InputError(f"Give one column, or one for each of the {words} words; got {len(columns)}.")
    attribute = _attribute(result.attrs["spec"], study, pd.Index(state["stimulus"].values), columns)
    labels, values = result["from_state"].values, np.unique(attribute)
    in_state = state.rename(None) == xr.DataArray(np.arange(len(labels)), {"state": labels})
    has_value = xr.DataArray(attribute, dims=("stimulus", "word")) == xr.DataArray(values, {"value": values})
    return xr.dot(in_state.astype(int), has_value.astype(int), dim=("stimulus", "word")).rename("words")


def _attribute(
    spec: dict, path: str | os.PathLike[str], sentences: pd.Index, columns: list[str]
) -> np.ndarray:
    """(sentence, word)"""
    study = open_study(path)
    stimulus = stimulus_column(AnalysisSpec.model_construct(**spec), study)
    chosen = select_trials(study.subjects.values(), spec.get("where", {}), [stimulus] if stimulus else [])
    named = {name: name_sentences(table, stimulus) for name, table in chosen.items()}
    tables = {name: table[table[SENTENCE].isin(sentences)] for name, table in named.items()}
    if not sentences.isin(pd.concat(tables.values())[SENTENCE]).all():
        raise InputError(
            f"The study {study.path} lacks this result's sentences. Give the one it was made from."
        )
    return np.column_stack([of_sentences(tables, sentences, column) for column in columns])
