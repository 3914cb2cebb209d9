"""A store with every kind of result, whose labels try to be markup, formulas and paths."""

from functools import cache

import mne
import numpy as np

import megdask as md
from megdask.study.simulation.design import stimulus_table

ODD = ("<b>", "$x$", "../a", "_a rather long label & more")
ODD_NAME = "<b>$x$ & ..a"
SPAN = (0.2, 0.5)
LABELS = [
    mne.Label(np.arange(300), hemi="lh", name="superiortemporal-lh"),
    mne.Label(np.arange(300), hemi="rh", name="superiorparietal-rh"),
]


@cache
def zoo(folder):
    table = stimulus_table("pilot")
    table["verb"] = table.verb.map(dict(zip(table.verb.unique(), ODD, strict=True)))
    effects = [
        {"column": "verb", "times": SPAN, "sensors": "left-temporal", "strength": 2},
        {"column": "voice", "times": (0.6, 0.8), "sensors": "right-parietal", "strength": 2},
    ]
    size = {"subjects": 3, "repetitions": 4, "sensors": 96, "sfreq": 10, "times": (-0.2, 1.2), "sources": 3}
    study = md.simulate(folder / "zoo.zarr", table, effects=effects, rejection=0, **size)
    apart = {"target": "verb", "model": "ridge", "instances": 2}
    joined, tested = apart | {"subjects": "concatenate"}, {"permutations": 39, "correction": "max"}
    words = {"kind": "sequence", "word_onsets": [0, 0.4, 0.8], "word_duration": 0.4, "target": "voice"}
    analyses = {
        ODD_NAME: joined | tested | {"generalize": True, "subject_folds": True, "patterns": True},
        "group": apart | tested | {"metrics": ["accuracy", "auc"]},
        "verb regions": joined | tested | {"rois": "aparc"},
        "voice regions": joined | {"rois": "aparc", "target": "voice"},
        "searchlight": joined | tested | {"searchlight": {"neighbours": 3}, "times": [0.1, 0.3]},
        "encoding": {
            "kind": "encode",
            "predictors": {"$x$": "verb", "<b>": "voice"},
            "unique": True,
            "times": [0, 0.8],
        },
        "pairs": joined | {"pairwise": True},
        "cross": joined | {"generalize": True, "test": {"times": [0, 0.6]}},
        "sweep": apart
        | tested
        | {"sweep": {"window.width": [0.1, 0.2], "subjects": ["separate", "concatenate"]}},
        "rsa": {
            "kind": "rsa",
            "models": {"$x$": "verb", "<b>": "voice"},
            "time_similarity": True,
            "regression": True,
        }
        | tested,
        "states": words | {"n_states": [2, 3], "restarts": 1, "features": "xcorr", "connectivity": True},
    }
    return study, md.run({"study": study.path, "output": folder / "zoo-results.zarr", "analyses": analyses})
