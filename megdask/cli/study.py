"""Commands that make and inspect studies."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from megdask.cli.options import bits, conditions, grouped, pair, per_file, table_options, typed
from megdask.errors import InputError

StudyPath = Annotated[Path, Argument(metavar="STUDY", help="A study made by `ingest`.")]
Span = tuple[float, float] | None


def _repeated(metavar: str, meaning: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=f"{meaning} May be repeated.")


@contextmanager
def _without_log() -> Iterator[None]:
    """The study that is printed shows the counts and the notes."""
    log = logging.getLogger("megdask.study.telling")
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False


Stimulus = Annotated[str | None, Option(metavar="COLUMN", help="Says which trials repeat a stimulus.")]
Stimuli = Annotated[Path | None, Option(metavar="TABLE", help="One row per stimulus.")]
Trials = Annotated[Path | None, Option(metavar="TABLE", help="One row per trial.")]
Participants = Annotated[Path | None, Option(metavar="TABLE", help="One row per subject.")]
Montage = Annotated[str | None, Option(metavar="NAME|FILE", help="The electrodes' positions.")]
Encoding = Annotated[list[str] | None, _repeated("[TABLE=]NAME", "Of text tables; by default utf-8.")]
TrialRows = Annotated[
    list[str] | None, _repeated("COLUMN[=VALUE]", "The trial table's rows that are trials.")
]


@_without_log()
def ingest(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Recordings or BIDS folders, optionally as SUBJECT=FILE.")
    ],
    out: Annotated[Path, Option(metavar="STUDY", help="The study to make.")],
    stimulus: Stimulus = None,
    stimuli: Stimuli = None,
    trials: Trials = None,
    trial_rows: TrialRows = None,
    participants: Participants = None,
    encoding: Encoding = None,
    column: Annotated[list[str] | None, _repeated("COLUMN=VALUE", "For all files, or one for each.")] = None,
    events: Annotated[
        list[str] | None, _repeated("SOURCE", "'annotations', a trigger channel, or each recording's file.")
    ] = None,
    event: Annotated[list[str] | None, _repeated("[NAME=]CODE", "An event to use; by default all.")] = None,
    event_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Of an event table, the one that names the events.")
    ] = None,
    trigger_mask: Annotated[
        str | None, Option(metavar="BITS", help="The bits that make a trigger's code, such as 255 or 0xFF.")
    ] = None,
    bad_span: Annotated[list[str] | None, _repeated("NAME", "An event that marks bad data.")] = None,
    epoch: Annotated[Span, Option(metavar="START STOP", help="Seconds around each event.")] = None,
    filter: Annotated[Span, Option(metavar="LOW HIGH", help="Pass band in Hz; 0 leaves a side open.")] = None,
    baseline: Annotated[Span, Option(metavar="START STOP", help="Seconds whose mean is subtracted.")] = None,
    reference: Annotated[
        list[str] | None, _repeated("CHANNEL", "The EEG's new reference, or 'average'.")
    ] = None,
    reject: Annotated[
        list[str] | None, _repeated("TYPE=AMPLITUDE", "Peak-to-peak limit in SI units.")
    ] = None,
    resample: Annotated[float | None, Option(metavar="HZ", help="A new sampling rate.")] = None,
    channel_type: Annotated[list[str] | None, _repeated("CHANNEL=TYPE", "A channel's true type.")] = None,
    bad: Annotated[list[str] | None, _repeated("CHANNEL", "A bad channel.")] = None,
    montage: Montage = None,
    entity: Annotated[list[str] | None, _repeated("KEY=VALUE", "Only these files of a BIDS folder.")] = None,
    variable: Annotated[
        str | None, Option(metavar="NAME", help="FieldTrip's structure in a .mat file.")
    ] = None,
    unit: Annotated[list[str] | None, _repeated("TYPE=UNIT", "Of FieldTrip's samples, as in eeg=uV.")] = None,
    append: Annotated[bool, Option("--append", help="Add the subjects to an existing study.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the study, or with --append these subjects.")
    ] = False,
) -> None:
    """Make a study from recordings."""
    import megdask as md

    named = [("", file) if Path(file).exists() or "=" not in file else pair(file) for file in files]
    columns = grouped([pair(text) for text in column or ()])
    study = md.ingest(
        grouped(named),
        out,
        stimulus,
        stimuli,
        trials=trials,
        participants=participants,
        columns={name: per_file(typed(values), named) for name, values in columns.items()},
        events=per_file(events, named) if events else None,
        montage=montage,
        append=append,
        overwrite=overwrite,
        on_subject=lambda name: print(f"Reading subject {name}", file=sys.stderr),
        event_id=conditions(event) if event else None,
        event_column=event_column,
        trigger_mask=trigger_mask and bits(trigger_mask),
        bad_spans=bad_span or None,
        reference=reference or None,
        epoch=epoch,
        filter=filter and [edge or None for edge in filter],
        baseline=baseline,
        reject=dict(map(pair, reject or ())) or None,
        resample=resample,
        channel_types=dict(map(pair, channel_type or ())),
        bads=bad or None,
        entities=grouped([pair(text) for text in entity or ()]),
        variable=variable,
        units=dict(map(pair, unit or ())),
        **table_options(encoding, trial_rows),
    )
    print(study)


@_without_log()
def update(
    study: StudyPath,
    stimuli: Stimuli = None,
    trials: Trials = None,
    participants: Participants = None,
    montage: Montage = None,
    stimulus: Stimulus = None,
    trial_rows: TrialRows = None,
    encoding: Encoding = None,
) -> None:
    """Mend a study's tables or positions, without reading a recording."""
    import megdask as md

    tables = {"stimuli": stimuli, "trials": trials, "participants": participants}
    print(
        md.update(study, **tables, montage=montage, stimulus=stimulus, **table_options(encoding, trial_rows))
    )


def info(study: StudyPath) -> None:
    """Show a study's subjects, channels, columns and events."""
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

    print(md.audit(study, target, grouped([pair(text) for text in where or ()])))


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

    files = dict(map(pair, inverses))
    if len(files) < len(inverses):
        raise InputError("A subject is named twice. Give each one inverse operator.")
    options: dict[str, Any] = {"atlas": atlas, "method": method, "snr": snr, "orientation": orientation}
    print(md.attach_sources(study, files, subjects_dir, anatomy, **options))
