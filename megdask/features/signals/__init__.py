"""The signals that the key `signal` names. A new one is a file beside this one, and a row here."""

from megdask.errors import unknown
from megdask.features.signals import amplitude, covariance, csp, phase, power
from megdask.features.signals.contract import Signal

SIGNALS = {
    "amplitude": amplitude.SIGNAL,
    "power": power.SIGNAL,
    "phase": phase.SIGNAL,
    "covariance": covariance.SIGNAL,
    "csp": csp.SIGNAL,
}


def signal_named(name: str) -> Signal:
    if name not in SIGNALS:
        raise unknown("signal", name, SIGNALS)
    return SIGNALS[name]
