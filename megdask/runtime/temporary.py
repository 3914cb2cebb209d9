"""A folder that lives as long as something refers to it."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Self


class TemporaryFolder:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="megdask-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __deepcopy__(self, _memo: dict) -> Self:
        return self
