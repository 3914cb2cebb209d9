"""The sentences that describe an RSA."""

from collections.abc import Iterator

import xarray as xr

from megdask.figures.names import metric_name
from megdask.report.materials import listed
from megdask.spec.rsa import RsaSpec

_SCALES = {
    "channel_type": "Each channel type was divided by its root-mean-square deviation.",
    "whiten": "The noise was whitened.",
    "none": "Channels kept their units.",
}


def rsa(spec: RsaSpec, result: xr.Dataset) -> Iterator[str]:
    yield f"RDMs held the {spec.distance} distance between stimuli."
    if spec.signal == "power" and spec.scale != "none":
        yield "In each window, the mean log power of each channel type was subtracted."
    if spec.signal == "amplitude" or spec.scale == "whiten":
        yield _SCALES[spec.scale]
    whose = "The mean RDM over subjects" if spec.subjects == "average" else "Each subject's RDM"
    given = ", each given the others (partial correlation)" * spec.partial
    method = metric_name(spec.compare)
    yield f"{whose} was compared with the models {listed(spec.models)} by {method}{given}."
    if "score_half" in result:
        yield "The noise ceiling compares half of the repetitions with the other half, and with all of them."
    elif "ceiling_lower" in result:
        yield "The noise ceiling compares each subject with the mean of the others, and with that of all."
    if spec.partial and spec.permutations:
        linear = "crossnobis" if spec.distance == "crossnobis" else "squared Euclidean"
        yield (
            f"The p-values refer not to the plotted correlation but to the {linear} distances that the other "
            "models leave unexplained, whitened by the geometry that they explain."
        )
    if spec.regression:
        yield (
            "The models were also weighted by least squares, and their sum was scored by its Pearson "
            "correlation among held-out stimuli."
        )
    if spec.intervals:
        yield (
            f"Confidence intervals (95%) come from {spec.resamples:,} bootstrap samples of subjects and "
            "stimuli, with the correction of Schütt et al. (2023)."
        )
    if spec.contrasts and spec.permutations:
        pairs = listed(" less ".join(pair) for pair in spec.contrasts)
        yield f"The mean difference over subjects of {pairs} was tested by flipping the subjects' signs."
