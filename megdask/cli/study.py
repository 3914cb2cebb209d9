"""Commands that make and inspect studies."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from megdask.errors import InputError

StudyPath = Annotated[Path, Argument(metavar="STUDY", help="A study made by `ingest`.")]
Span = tuple[float, float] | None


def _repeated(metavar: str, meaning: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=f"{meaning} May be repeated.")


def ingest(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Recordings or BIDS folders, optionally as SUBJECT=FILE.")
    ],
    out: Annotated[Path, Option(metavar="STUDY", help="The study to make.")],
    stimulus: Annotated[
        str | None, Option(metavar="COLUMN", help="Says which trials repeat a stimulus.")
    ] = None,
    stimuli: Annotated[Path | None, Option(metavar="TABLE", help="One row per stimulus.")] = None,
    trials: Annotated[Path | None, Option(metavar="TABLE", help="One row per trial.")] = None,
    events: Annotated[
        list[str] | None, _repeated("SOURCE", "'annotations', a trigger channel, or each recording's file.")
    ] = None,
    event: Annotated[list[str] | None, _repeated("[NAME=]CODE", "An event to use; by default all.")] = None,
    epoch: Annotated[Span, Option(metavar="START STOP", help="Seconds around each event.")] = None,
    filter: Annotated[Span, Option(metavar="LOW HIGH", help="Pass band in Hz; 0 leaves a side open.")] = None,
    baseline: Annotated[Span, Option(metavar="START STOP", help="Seconds whose mean is subtracted.")] = None,
    reject: Annotated[
        list[str] | None, _repeated("TYPE=AMPLITUDE", "Peak-to-peak limit in SI units.")
    ] = None,
    resample: Annotated[float | None, Option(metavar="HZ", help="A new sampling rate.")] = None,
    channel_type: Annotated[list[str] | None, _repeated("CHANNEL=TYPE", "A channel's true type.")] = None,
    bad: Annotated[list[str] | None, _repeated("CHANNEL", "A bad channel.")] = None,
    entity: Annotated[list[str] | None, _repeated("KEY=VALUE", "Only these files of a BIDS folder.")] = None,
    variable: Annotated[
        str | None, Option(metavar="NAME", help="FieldTrip's structure in a .mat file.")
    ] = None,
    append: Annotated[bool, Option("--append", help="Add the subjects to an existing study.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the study, or with --append these subjects.")
    ] = False,
) -> None:
    """Make a study from recordings."""
    import megdask as md

    named = [("", file) if Path(file).exists() or "=" not in file else _pair(file) for file in files]
    sources: Any = events[0] if events and len(events) == 1 else events
    if events and len(events) > 1 and len(events) == len(named):
        order = list(_grouped(named))
        sources = [events[i] for i in sorted(range(len(named)), key=lambda i: order.index(named[i][0]))]
    study = md.ingest(
        _grouped(named),
        out,
        stimulus,
        stimuli,
        trials=trials,
        events=sources,
        append=append,
        overwrite=overwrite,
        on_subject=lambda name: print(f"Reading subject {name}", file=sys.stderr),
        event_id=dict(_pair(text) if "=" in text else (text, text) for text in event) if event else None,
        epoch=epoch,
        filter=filter and [edge or None for edge in filter],
        baseline=baseline,
        reject=dict(map(_pair, reject or ())) or None,
        resample=resample,
        channel_types=dict(map(_pair, channel_type or ())),
        bads=bad or None,
        entities=_grouped([_pair(text) for text in entity or ()]),
        variable=variable,
    )
    print(study)


def info(study: StudyPath) -> None:
    """Show a study's subjects, channels and columns."""
    from megdask.study.origins import changed_files
    from megdask.study.store import open_study

    opened = open_study(study)
    print(opened)
    for file in changed_files(opened):
        print(f"Changed since ingest: {file}")


def audit(
    study: StudyPath,
    target: Annotated[str | None, Option(metavar="COLUMN", help="Only what concerns this column.")] = None,
    where: Annotated[list[str] | None, _repeated("COLUMN=VALUE", "The trials to look at.")] = None,
) -> None:
    """Look for flaws in a study's design and recordings."""
    import megdask as md

    print(md.audit(study, target, _grouped([_pair(text) for text in where or ()])))


def attach_sources(
    study: StudyPath,
    inverses: Annotated[list[str], Argument(metavar="SUBJECT=FILE...", help="MNE inverse operators.")],
    subjects_dir: Annotated[Path | None, Option(metavar="DIR", help="FreeSurfer's SUBJECTS_DIR.")] = None,
    anatomy: Annotated[str | None, Option(help="A folder in it; by default each operator's own.")] = None,
    atlas: Annotated[str, Option(help="The parcellation.")] = "aparc",
    method: Annotated[str, Option(help="MNE, dSPM, sLORETA or eLORETA.")] = "dSPM",
    snr: Annotated[float, Option(help="The regularisation is 1 / snr^2.")] = 3,
    orientation: Annotated[str, Option(help="normal, or vector for all three components.")] = "normal",
) -> None:
    """Attach inverse operators, so that an atlas's regions can be ROIs."""
    import megdask as md

    files = dict(map(_pair, inverses))
    if len(files) < len(inverses):
        raise InputError("A subject is named twice. Give each one inverse operator.")
    options = {"atlas": atlas, "method": method, "snr": snr, "orientation": orientation}
    print(md.attach_sources(study, files, subjects_dir, anatomy, **options))


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise InputError(f"Expected NAME=VALUE, but got {text!r}.")
    return name, value


def _grouped(pairs: list[tuple[str, str]]) -> dict[str, list[str]]:
    return {name: [value for other, value in pairs if other == name] for name, _ in pairs}
