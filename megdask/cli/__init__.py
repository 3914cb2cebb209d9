"""The command line. Exit status: 0 done, 2 bad input, 130 interrupted, 1 anything else."""

import atexit
import gc
import signal
import sys
from importlib import import_module
from typing import NoReturn

import typer

from megdask.errors import InputError

# Module -> its commands, in the order of `--help`. Heavy imports belong inside the commands.
_COMMANDS = {
    "demo": ("demo",),
    "study": ("ingest", "update", "info", "audit", "attach_sources"),
    "jobs": ("plan", "run", "status", "confirm", "export"),
    "cluster": ("init", "check", "submit", "cancel"),
    "report": ("report",),
}

app = typer.Typer(
    help="Find when and where the brain represents a stimulus, from epoched MEG or EEG.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module, _names in _COMMANDS.items():
    for _name in _names:
        app.command()(getattr(import_module(f"megdask.cli.{_module}"), _name))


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
