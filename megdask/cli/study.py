"""Commands that make and inspect studies."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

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

    named = [("", file) if Path(file).exists() or "=" not in file else _pair(file) for file in files]
    columns = _grouped([_pair(text) for text in column or ()])
    study = md.ingest(
        _grouped(named),
        out,
        stimulus,
        stimuli,
        trials=trials,
        participants=participants,
        columns={name: _per_file(_typed(values), named) for name, values in columns.items()},
        events=_per_file(events, named) if events else None,
        montage=montage,
        append=append,
        overwrite=overwrite,
        on_subject=lambda name: print(f"Reading subject {name}", file=sys.stderr),
        event_id=_event_id(event) if event else None,
        event_column=event_column,
        trigger_mask=trigger_mask and _bits(trigger_mask),
        bad_spans=bad_span or None,
        reference=reference or None,
        epoch=epoch,
        filter=filter and [edge or None for edge in filter],
        baseline=baseline,
        reject=dict(map(_pair, reject or ())) or None,
        resample=resample,
        channel_types=dict(map(_pair, channel_type or ())),
        bads=bad or None,
        entities=_grouped([_pair(text) for text in entity or ()]),
        variable=variable,
        units=dict(map(_pair, unit or ())),
        **_table_options(encoding, trial_rows),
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
        md.update(study, **tables, montage=montage, stimulus=stimulus, **_table_options(encoding, trial_rows))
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
    options: dict[str, Any] = {"atlas": atlas, "method": method, "snr": snr, "orientation": orientation}
    print(md.attach_sources(study, files, subjects_dir, anatomy, **options))


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise InputError(f"Expected NAME=VALUE, but got {text!r}.")
    return name, value


def _grouped(pairs: list[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return groups


def _typed(values: list[str]) -> list:
    """Numbers, as in a table's column."""
    from megdask.study.numerals import NUMBER, as_numbers

    are_numbers = all(NUMBER.fullmatch(value) and "," not in value for value in values)
    numbers = as_numbers(values, "", "--column") if are_numbers else None
    return values if numbers is None else numbers.tolist()


def _per_file(values: list, files: list[tuple[str, str]]) -> Any:
    """One value for all, or each file's, in the order that grouping the files by subject gives them."""
    if len(values) != len(files) or len(values) == 1:
        return values[0] if len(values) == 1 else values
    by_subject = _grouped([(subject, value) for (subject, _), value in zip(files, values, strict=True)])
    return [value for group in by_subject.values() for value in group]


def _event_id(events: list[str]) -> dict[str, list[str]]:
    """`face=5,6` is short for `face=5` and `face=6`."""
    pairs = []
    for name, choice in (_pair(text) if "=" in text else (text, text) for text in events):
        is_list = name != choice and re.fullmatch(r"\d+(,\d+)+", choice)
        pairs += [(name, one) for one in (choice.split(",") if is_list else [choice])]
    return _grouped(pairs)


def _bits(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise InputError(f"--trigger-mask got {text!r}. Give a whole number, such as 255 or 0xFF.") from None


def _table_options(encoding: list[str] | None, trial_rows: list[str] | None) -> dict[str, Any]:
    for_all = encoding and len(encoding) == 1 and "=" not in encoding[0]
    filled: dict[str, list[str]] = {text: [] for text in trial_rows or () if "=" not in text}
    return {
        "encoding": encoding[0] if encoding and for_all else dict(map(_pair, encoding or ())),
        "trial_rows": filled | _grouped([_pair(text) for text in trial_rows or () if "=" in text]),
    }
