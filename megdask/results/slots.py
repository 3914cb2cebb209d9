"""Where a result lies, and how another takes its place without a moment in which neither can be read.

A result's group never changes its shape. Its successor is made in `_run`, and renamed into place.
"""

import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

from megdask.results.store import RUN, discard, is_blank

_NEXT, _ASIDE = "next", "aside"


@dataclass(frozen=True)
class Slot:
    """That of an analysis, or with `child` that of one combination of its sweep."""

    root: Path
    name: str
    child: str = ""

    @property
    def group(self) -> Path:
        return self.root / self.name / self.child

    @property
    def staged(self) -> Path:
        """Where the successor is made. Its `zarr.json` is written last."""
        return self._in_run(_NEXT)

    @property
    def current(self) -> Path:
        """The group, or between the two renames of a swap its successor."""
        swapping = not self.group.exists() and (self.staged / "zarr.json").exists()
        return self.staged if swapping else self.group

    @property
    def is_vacant(self) -> bool:
        # In this order, a swap that goes on meanwhile cannot hide the result from all three looks.
        return is_blank(self.group) and not (self.staged / "zarr.json").exists() and is_blank(self.group)

    def set_aside(self) -> list[Path]:
        """Earlier groups of this slot, which hold fits that the current one lacks."""
        return sorted(path.parent for path in self._in_run(_ASIDE).glob("*/zarr.json"))

    def recover(self) -> None:
        """Finish a swap that was killed halfway, or drop a successor that was not yet due."""
        if self.current == self.staged:
            self.swap()
        shutil.rmtree(self.staged, ignore_errors=True)

    def swap(self) -> None:
        """Put the successor in place, and the present group aside."""
        if self.group.exists():
            self._in_run(_ASIDE).mkdir(parents=True, exist_ok=True)
            self.group.rename(self._in_run(_ASIDE) / uuid.uuid4().hex)
        self.group.parent.mkdir(exist_ok=True)
        self.staged.rename(self.group)

    def discard_earlier(self) -> None:
        """Remove all that the analysis has set aside, for any combination."""
        discard(self.root, self.root / RUN / _ASIDE / self.name)

    def _in_run(self, purpose: str) -> Path:
        return self.root / RUN / purpose / self.name / (self.child or "_")
