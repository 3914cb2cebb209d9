"""The result store: a zarr group per analysis, and the folder `_run` for what a run keeps beside them."""

import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from megdask.errors import InputError
from megdask.results.arrays import Damaged, create_array
from megdask.results.files import read_json, write_json
from megdask.study.zarr_io import read_attrs, root_attrs, stamp

RUN = "_run"
_KIND = "results"
_ABOUT = {"long_name": "not data: this folder holds megdask's log and status"}


def write_attrs(group: Path, attrs: Mapping[str, Any]) -> None:
    """Make a group, or replace its attributes, in one step. This drops its consolidated metadata."""
    group.mkdir(parents=True, exist_ok=True)
    write_json(group / "zarr.json", {"zarr_format": 3, "node_type": "group", "attributes": attrs})


def is_blank(group: Path) -> bool:
    """Whether a folder is missing, empty, or as a killed writer left it before its first file."""
    try:
        return all(path.suffix == ".partial" for path in group.iterdir())
    except FileNotFoundError:
        return True
    except NotADirectoryError:
        return not group.exists()


def store_attrs(root: Path) -> dict[str, Any]:
    """The attributes of an existing result store."""
    attrs = root_attrs(root, _KIND)
    if attrs is None:
        if _has_lost_its_root(root):
            raise Damaged(root / "zarr.json")
        found = "holds something else" if root.exists() else "does not exist"
        raise InputError(f"{root} is no result store: it {found}. Give the output of a run.")
    return attrs


def check_output(root: Path) -> None:
    """Refuse a place that holds anything but results."""
    if not (is_blank(root) or root_attrs(root, _KIND) or _has_lost_its_root(root)):
        raise InputError(
            f"The output {root} holds something other than megdask's results, and is never overwritten. "
            "Choose another output."
        )


def _has_lost_its_root(root: Path) -> bool:
    return not read_attrs(root) and read_attrs(root / RUN) == _ABOUT


def claim(root: Path) -> Path:
    """Make the store if it is new, and return its folder for logs, status and scratch files."""
    check_output(root)
    try:
        if not read_attrs(root):
            mark_root(root)
        if read_attrs(root / RUN) != _ABOUT:
            # zarr warns about any file in a group that is no node, but never looks into an array's folder.
            create_array(root / RUN, (), (), (), "int8", _ABOUT)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"Cannot write to {root}: {error.strerror}. Choose another output.") from None
    return root / RUN


def analysis_names(root: Path) -> list[str]:
    """The analyses in a store, in the order in which they were first run. Some may be gone or damaged."""
    found = sorted(path.parent.name for path in root.glob("*/zarr.json") if is_result(path.parent))
    return list(dict.fromkeys([*read_attrs(root).get("analyses", []), *found]))


def is_result(group: Path) -> bool:
    return "format_version" in read_attrs(group)


def mark_root(root: Path, names: Sequence[str] = ()) -> None:
    listed = [*analysis_names(root), *names]
    write_attrs(root, stamp(_KIND) | {"analyses": list(dict.fromkeys(listed))})


def remove_leftovers(group: Path) -> None:
    """Delete the half-written files that a killed driver left in a group and in those below it."""
    for path in group.iterdir():
        if path.is_file() and path.suffix == ".partial":
            path.unlink()
        elif read_json(path / "zarr.json").get("node_type") == "group":
            remove_leftovers(path)


def discard(root: Path, group: Path) -> None:
    """Remove a group in one step, so that a kill leaves no half of it."""
    if group.exists():
        trash = root / RUN / "trash"
        trash.mkdir(exist_ok=True)
        group.rename(trash / uuid.uuid4().hex)
        shutil.rmtree(trash, ignore_errors=True)
