"""The `fewdims` command."""

import errno
import gc
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from fewdims.errors import FewdimsError

# A command's module is imported only when it runs.
_COMMANDS = {
    "fit:fit": "Fit a PCA and say what it found.",
    "transform:transform": "Apply a saved model to new rows.",
    "image:image": "See PCA reduce a picture and recover it.",
    "archive:compress": "Store a picture, a cube or a table as a small archive.",
    "archive:restore": "Unpack an archive.",
}
# With Python's usual 700, a short run collects hundreds of times among modules that all stay alive.
_ALLOCATIONS_PER_COLLECTION = 200_000


typed: ContextVar[Sequence[str]] = ContextVar("typed", default=())  # the arguments of the running command


class _Ended(BaseException):
    """A signal asks the command to end, with this exit status."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    if arguments is None:
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    app = App(
        name="fewdims",
        help="Exact, fast principal component analysis.",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for place, (target, summary) in enumerate(_COMMANDS.items()):
        app.command(f"{__name__}.{target}", name=target.split(":")[1], help=summary, sort_key=place)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if arguments is None and threading.current_thread() is threading.main_thread():
        _handle_endings(_leave)
    typed.set(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
            app(_with_scale_spelled_out(typed.get()), exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        complain(f"error: {error} See --help.")
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (FewdimsError, MemoryError, OSError) as error:
        complain(f"error: {_describe(error)}")
        if arguments is None and isinstance(error, OSError):
            _exit_at_once(1)
        return 1
    except KeyboardInterrupt:
        complain("interrupted")
        if arguments is None:
            _exit_at_once(130)
        return 130
    except _Ended as ended:
        _exit_at_once(ended.args[0])
    if arguments is None:
        gc.freeze()  # or Python searches all the modules for garbage as it exits
    return 0


def _with_scale_spelled_out(arguments: Sequence[str]) -> list[str]:
    """`fit --scale` takes the next word only if that names a scaling, so a file may follow a bare one."""
    words, at = list(arguments), 0
    while words[:1] == ["fit"] and (at := at + 1) < len(words) and words[at] != "--":
        if words[at] == "--scale":
            named = words[at + 1 : at + 2] in (["pareto"], ["binomial"])
            kind = words.pop(at + 1) if named else "true"
            if named and os.path.exists(kind):
                raise FewdimsError(f"{kind} is a scaling and a path. Write --scale={kind} or ./{kind}.")
            words[at] += f"={kind}"
    return words


def _handle_endings(handler: Callable[[int, object], None]) -> None:
    for name in ("SIGTERM", "SIGHUP"):
        # Windows has no SIGHUP, and nohup asks that it be ignored.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def _leave(number: int, frame: object) -> None:
    """By an exception, so that scratch files are removed. A closing terminal and its shell both signal."""
    _handle_endings(lambda *_: None)
    raise _Ended(128 + number)


def _exit_at_once(status: int) -> NoReturn:
    """An ordinary exit would wait for an abandoned LAPACK call, or fail again on a full standard output."""
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


def _describe(error: Exception) -> str:
    if isinstance(error, FewdimsError):
        return str(error)
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "The disk is full. Make room beside the output, or in the temporary folder that TMPDIR names."
    if isinstance(error, OSError):
        return f"{f'{error.filename}: ' if error.filename else ''}{error.strerror or error}."
    return f"Out of memory. Ask for fewer components with -k, or use fewer columns. {error}"


def complain(message: str) -> None:
    from fewdims.model.printing import printable

    print("fewdims:", "\n".join(map(printable, message.strip().split("\n"))), file=sys.stderr)
