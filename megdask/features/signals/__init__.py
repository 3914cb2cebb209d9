"""The signals that the key `signal` names. A new one is a file beside this one, and a row here."""

from megdask.features.signals import amplitude, covariance, csp, phase, power

SIGNALS = {
    "amplitude": amplitude.SIGNAL,
    "power": power.SIGNAL,
    "phase": phase.SIGNAL,
    "covariance": covariance.SIGNAL,
    "csp": csp.SIGNAL,
}
