"""The recording itself."""

from megdask.features.signals.contract import SENSOR_UNITS, Signal

SIGNAL = Signal(broadband=True, pattern_units=SENSOR_UNITS)
