"""The command line. Exit status: 0 done, 2 bad input, 130 interrupted, 1 anything else."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

import typer

from megdask.cli import cluster, demo, jobs, report, study
from megdask.errors import InputError

# In the order of `--help`. Heavy imports belong inside the commands.
_COMMANDS: tuple[Callable[..., None], ...] = (
    demo.demo,
    *(study.ingest, study.update, study.info, study.audit, study.attach_sources),
    *(jobs.plan, jobs.run, jobs.status, jobs.confirm, jobs.export),
    *(cluster.init, cluster.check, cluster.submit, cluster.cancel),
    report.report,
)

app = typer.Typer(
    help="Find when and where the brain represents a stimulus, from epoched MEG or EEG.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in _COMMANDS:
    app.command()(_command)


@app.callback()
def _commands() -> None:
    pass


def main() -> None:
    # Searching the libraries' objects for garbage, while they load and at exit, is a quarter of a short run.
    gc.set_threshold(5_000, 20, 20)
    atexit.register(gc.freeze)
    for name in ("SIGTERM", "SIGHUP"):
        # Under nohup, SIGHUP stays ignored.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        app(prog_name="megdask")
    except InputError as error:
        _exit(error, 2)
    except KeyboardInterrupt:
        sys.exit(130)
    except (OSError, RuntimeError) as error:
        if isinstance(error, OSError) or type(error).__module__.startswith("megdask"):
            _exit(error, 1)
        raise


def _exit(error: Exception, status: int) -> NoReturn:
    print(f"Error: {error}", file=sys.stderr)
    sys.exit(status)
