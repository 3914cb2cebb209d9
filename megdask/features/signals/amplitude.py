"""The recording itself."""

from megdask.features.signals.contract import Signal

SIGNAL = Signal(broadband=True, pattern_units="sensor units")
