"""Where a report and its figures go. Nothing but an earlier report is replaced."""

import re
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from megdask.errors import InputError, unknown
from megdask.report import PathLike

FORMATS = ("svg", "pdf", "png")
_SIGNATURE = b'<meta name="generator" content="megdask">'


def checked_page(store: Path, out: PathLike | None) -> Path:
    default = store.with_name("report.html" if store.stem == "results" else f"{store.stem}.html")
    path = Path(out).expanduser() if out else default
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}. Make it first.")
    if path.exists() and not _is_report(path):
        raise InputError(
            f"{path} is not a report of megdask's, and is never overwritten. Choose another name."
        )
    return path


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(500)
    return not start or _SIGNATURE in start


@dataclass(frozen=True)
class FigureFiles:
    folder: Path
    format: str

    @classmethod
    def checked(cls, folder: PathLike | None, format: str) -> "FigureFiles | None":
        if format not in FORMATS:
            raise unknown("format", format, FORMATS)
        if folder and Path(folder).expanduser().is_file():
            raise InputError(f"{folder} is a file. Give a folder for the figures.")
        return cls(Path(folder).expanduser(), format) if folder else None

    def save(self, figure: Figure, title: str) -> None:
        """The title's letters and digits name the file, so that no label chooses its place."""
        self.folder.mkdir(parents=True, exist_ok=True)
        stem = "-".join(re.findall(r"\w+", title))
        figure.savefig(self.folder / f"{stem}.{self.format}", dpi=300)
