"""Find when and where the brain represents a stimulus, from epoched MEG or EEG."""

from typing import Any

import lazy_loader

# At once, since a later import of the package `report` would put it in the place of its function.
from megdask.report import report  # noqa: F401

# The public names stand in __init__.pyi. Loading them on first use keeps `megdask --help` quick.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version("megdask")
    return _load(name)
