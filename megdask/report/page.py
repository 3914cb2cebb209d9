"""Assemble a report."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import xarray as xr

from megdask.analyses.audit import audit
from megdask.errors import InputError
from megdask.figures.canvas import offscreen
from megdask.report import PathLike
from megdask.report.context import find_study, used_data, word_onsets
from megdask.report.destination import FigureFiles, checked_page
from megdask.report.gallery import Gallery, Plate
from megdask.report.keys import stored_spec
from megdask.report.methods import methods
from megdask.report.tables import as_table, cluster_table, peak_table
from megdask.results.caveats import confirmation_notes, group_caveat
from megdask.results.clusters import unneeded_nulls
from megdask.results.curves import is_contrast, with_scores
from megdask.results.files import write_whole
from megdask.results.reading import Results
from megdask.runtime.provenance import used_versions, versions
from megdask.study.display import shown_event_counts, study_size, subject_table
from megdask.study.store import Study
from megdask.study.zarr_io import read_attrs

# Text stays text: it can be searched and edited, and the viewer's fonts cover any script.
_SAVING: Any = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "megdask"}
_UNUSED = ("decision", "selected", "confusion_null", "restart_state", "restart_transition")


def write_report(
    given: Any,
    out: PathLike | None,
    study: PathLike | None,
    anatomy: PathLike | None,
    folder: PathLike | None,
    format: str,
) -> Path:
    results = _stored(given)
    path, files = checked_page(results.path, out), FigureFiles.checked(folder, format)
    if anatomy and not Path(anatomy).expanduser().joinpath("label").is_dir():
        raise InputError(f"{anatomy} has no folder 'label'. Give a FreeSurfer subject's folder.")
    origins = {name: read_attrs(results.groups(name)[0]) for name in results}
    found = find_study(results.path, origins.values(), study)
    with offscreen(), matplotlib.rc_context(_SAVING), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        sections = [
            _section(results, name, number, found, anatomy, files) for number, name in enumerate(results, 1)
        ]
    page = _template().render(
        title=results.path.name,
        sections=sections,
        study=_described(found, origins.values()),
        simulated=any(origin.get("simulated") for origin in origins.values()),
        findings=found and audit(found).findings,
        other_data=found and [name for name, origin in origins.items() if not _is_from(origin, found)],
        versions=used_versions(*origins.values()),
        drawn_by={"megdask": versions()["megdask"], "matplotlib": matplotlib.__version__},
    )
    write_whole(path, page.encode())
    return path


def _described(study: Study | None, origins: Any) -> dict[str, Any]:
    """Of a study that was not found, the name that it had."""
    if study is None:
        names = dict.fromkeys(Path(origin["study"]).name for origin in origins if "study" in origin)
        return {"name": ", ".join(names)}
    subjects = as_table(subject_table(study).reset_index(names="subject"))
    events = as_table(shown_event_counts(study).reset_index())
    return {"name": study.path.name, "size": study_size(study), "subjects": subjects, "events": events}


def _stored(given: Any) -> Results:
    if isinstance(given, xr.Dataset | dict):
        raise InputError(
            "A report is made from a result store. Run the analysis with `output=`, and give that."
        )
    return given if isinstance(given, Results) else Results(given)


def _is_from(attrs: dict, study: Study) -> bool:
    return attrs.get("study_fingerprint") == study.fingerprint


def _section(
    results: Results,
    name: str,
    number: int,
    study: Study | None,
    anatomy: PathLike | None,
    files: FigureFiles | None,
) -> dict[str, Any]:
    swept = read_attrs(results.path / name).get("sweep", {})
    parts = list(results.combinations(name, without=_unused(results, name, bool(swept))))
    source = study if study and _is_from(parts[0].attrs, study) and not is_contrast(parts[0]) else None
    gallery = Gallery(
        swept, parts, lambda part: word_onsets(source, stored_spec(part)) if source else {}, anatomy
    )
    separate = [part for part in parts if with_scores(part).score.sizes.get("subject", 1) > 1]
    return {
        "name": name,
        "complete": all(part.attrs["complete"] for part in parts),
        "notes": list(dict.fromkeys(note for part in parts for note in _notes(part))),
        "table": peak_table(parts),
        "clusters": cluster_table(parts),
        "subjects": peak_table(separate, group=False) if separate else None,
        "figures": [
            _drawn(plate, f"{number:02} {name[:50]} {count}", files) for count, plate in enumerate(gallery, 1)
        ],
        "methods": methods(parts[0], swept, used_data(source, stored_spec(parts[0])) if source else None),
    }


def _unused(results: Results, name: str, swept: bool) -> tuple[str, ...]:
    """The null of a single combination is drawn as a band."""
    nulls = [null for null in unneeded_nulls(results, name) if swept or null != "null"]
    return (*_UNUSED, *nulls, *(["rdm"] if swept else []))


def _notes(part: xr.Dataset) -> list[str]:
    return [*part.attrs["notes"], *group_caveat(part), *confirmation_notes(part)]


def _drawn(plate: Plate, title: str, files: FigureFiles | None) -> dict[str, Any]:
    try:
        figure = plate.draw().figure
    except InputError as error:
        return {"caption": plate.caption, "fault": str(error)}
    # Laid out once, here; otherwise each saving would first draw the figure to lay it out.
    figure.get_layout_engine().execute(figure)
    figure.set_layout_engine(None)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=130, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    if files:
        files.save(figure, f"{title} {plate.kind}")
    width, height = (figure.get_size_inches() * 96).round().astype(int)
    return {
        "caption": plate.caption,
        "svg": base64.b64encode(svg.getvalue()).decode(),
        "size": (width, height),
    }


def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("megdask.report", "")
    settings: Any = {"trim_blocks": True, "lstrip_blocks": True}
    return jinja2.Environment(loader=loader, autoescape=True, **settings).get_template("report.html")
