"""The commands' argument parser, which reports any failure in one line with exit status 2."""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from metaplan import MetaplanError

from ..utils.errors import ProblemError
from ..utils.formatting import escape_unprintable

EXTRA_BY_MODULE = {
    "dask": "dask",
    "distributed": "dask",
    "pinocchio": "pinocchio",
    "coal": "pinocchio",
    "yaml": "moveit",
}


def reject_options(arguments: argparse.Namespace, names: Sequence[str], subject: str) -> None:
    """Raise `ProblemError` if one of the options `names` was given, since it does not apply to `subject`."""
    for name in names:
        if (value := getattr(arguments, name)) is not None and value is not False:
            raise ProblemError(f"--{name.replace('_', '-')} does not apply to {subject}")


class CommandParser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str, example: str) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(name, description=description, epilog=f"example:\n  {example}", formatter_class=formatter)

    def print_help(self, file: Any = None) -> None:
        print(self.format_help(), end="", file=file)  # argparse would suppress an OSError from an unbuffered stream

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {escape_unprintable(message)}\n")

    def run_command(self, command: Callable[[argparse.Namespace], None], argv: Sequence[str] | None) -> int:
        """Call `command` with the parsed `argv`, and return the exit status. Any failure is reported in one line."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # the terminal's encoding may not cover every name
        previous_handler = signal.signal(signal.SIGTERM, _raise_interrupt)
        try:
            with warnings.catch_warnings():
                warnings.showwarning = self._show_warning
                try:
                    command(self.parse_args(argv))
                finally:
                    _flush_stdout()
        except ModuleNotFoundError as error:
            extra = EXTRA_BY_MODULE.get(error.name or "", "compiler")
            self.error(f'{error.name} is not installed; install the "{extra}" extra: pip install ".[{extra}]"')
        except (MetaplanError, ImportError) as error:
            self.error(str(error))
        except MemoryError:
            self.error("out of memory; use fewer worlds or a smaller problem")
        except BrokenPipeError:  # the reader, such as head, has closed the pipe
            pass
        except OSError as error:
            self.error(f"{error.filename}: {error.strerror}" if error.filename else f"I/O failed: {error}")
        except KeyboardInterrupt as interrupt:
            print(f"{self.prog}: interrupted", file=sys.stderr)
            return 128 + int(interrupt.args[0] if interrupt.args else signal.SIGINT)
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
        return 0

    def _show_warning(self, message: object, *_: object, **__: object) -> None:
        print(f"{self.prog}: {escape_unprintable(message)}", file=sys.stderr)


def _raise_interrupt(signal_number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt(signal_number)


def _flush_stdout() -> None:
    """Flush standard output. On failure, discard its buffer, so that the flush at exit does not fail again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
