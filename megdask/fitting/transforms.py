"""From a decoding's keys to its chain of transforms. What cannot be combined is refused, with the reason."""

from collections.abc import Iterable

from megdask.errors import InputError, counted
from megdask.features.chain import Chain
from megdask.features.reader import Features
from megdask.features.signals import SIGNALS
from megdask.spec.decode import DecodeSpec

_MOST_MATRIX_VALUES = 60_000_000  # of one window's samples; a fold holds three copies in float64
_MOST_WHITENED_CHANNELS = 3000


def chain_of(spec: DecodeSpec) -> Chain:
    epochs = False
    if spec.model.estimator is not None:
        from megdask.numerics.models.estimator import takes_epochs

        epochs = takes_epochs(spec.model.estimator)
    components = spec.components or SIGNALS[spec.signal].components
    return Chain(spec.signal, bool(spec.confounds), spec.whiten, components, epochs)


def check_chain(spec: DecodeSpec) -> None:
    chain, signal, named = chain_of(spec), SIGNALS[spec.signal], f"'signal: {spec.signal}'"
    test_keys = spec.test.model_fields_set if spec.test else set()
    other_times = any(getattr(spec.test, key) != getattr(spec, key) for key in test_keys & {"times", "align"})
    faults = [
        (
            chain.epochs and (signal.matrices or chain.whiten or chain.components),
            "A pipeline of MNE's or pyRiemann's steps gets unscaled windows. Make the covariances, whitening "
            "or components a step of it, and remove that key.",
        ),
        (
            signal.matrices and chain.whiten,
            f"{named} already whitens by the training fold's mean covariance. Remove 'whiten'.",
        ),
        (
            signal.before_model and chain.confounds,
            f"{named} fits its filters to the labels before there are features to take 'confounds' out of. "
            "Use 'signal: covariance' or 'signal: power'.",
        ),
        (
            signal.before_model and spec.regression,
            f"{named} contrasts classes. For a numeric target use 'signal: covariance'.",
        ),
        (
            signal.before_model and (chain.components or 1) < 1,
            f"With {named}, 'components' is the number of filters. Give a whole number.",
        ),
        (
            signal.in_fold and chain.confounds and spec.generalize,
            f"With {named} each window has features of its own, so a confound's effect at another time is "
            "not known in them. Remove 'generalize' or 'confounds'.",
        ),
        (
            chain.confounds and other_times,
            "A confound's effect changes with time and is fitted on training trials, which have none of the "
            "test side's windows. Remove 'test.times' and 'test.align', and use 'generalize'.",
        ),
        (
            spec.patterns and signal.pattern_units is None,
            f"The features of {named} are not one value per channel, so they have no map. Remove 'patterns'.",
        ),
        (
            spec.weights and (spec.signal != "amplitude" or chain.confounds),
            "'weights' apply to a recording as it is, so they need 'signal: amplitude' and no 'confounds'. "
            "Remove 'weights', or use 'patterns'.",
        ),
        (
            spec.patterns and spec.join_frequencies,
            "'patterns' are maps at one frequency. Remove 'join_frequencies' or 'patterns'.",
        ),
    ]
    for fault, message in faults:
        if fault:
            raise InputError(message)


def check_sizes(spec: DecodeSpec, training: Iterable[Features], notes: list[str]) -> None:
    """`training` has the training features of each subject and place."""
    chain, signal = chain_of(spec), SIGNALS[spec.signal]
    if chain.plain:
        return
    cells = list(training)
    channels = [len(block.types) for features in cells for blocks in features.blocks() for block in blocks]
    largest = max(cells, key=lambda features: len(features.rows) * features.size)
    if signal.matrices and len(largest.rows) * largest.size > _MOST_MATRIX_VALUES:
        raise InputError(
            f"The covariances of {len(largest.rows):,} samples have {largest.size:,} entries each; the "
            f"limit is {_MOST_MATRIX_VALUES:,} in all. Use fewer 'channels', 'rois', or 'average_groups'."
        )
    if chain.whiten and max(channels) > _MOST_WHITENED_CHANNELS:
        raise InputError(
            f"'whiten' takes at most {_MOST_WHITENED_CHANNELS:,} channels or sources at once, and got "
            f"{max(channels):,}. Use smaller 'rois', or 'components'."
        )
    if chain.components and chain.components > 1:
        sizes = [min(features.size, features.samples) for features in cells if features.size]
        available = channels if signal.before_model else sizes
        _check_components(int(spec.components or min(chain.components, max(available))), available, notes)


def _check_components(components: int, available: list[int], notes: list[str]) -> None:
    if components > max(available):
        raise InputError(
            f"'components' is {components}, but the features and samples allow at most {max(available)}. "
            "Lower it."
        )
    if components > min(available):
        notes.append(
            f"Some subjects or places allow only {counted(min(available), 'component')}, and keep all."
        )
