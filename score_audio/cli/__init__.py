"""The `score-audio` command. Models are imported only once the arguments have been checked."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import ScoreError
from .arguments import parse
from .output import note, note_each

_CANCELLED = 130


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a Windows pipe cannot encode every prompt
            stream.reconfigure(errors="backslashreplace")
    arguments = parse(argv)
    try:
        import_module(f".{arguments.command}", __name__).run(arguments)
    except ScoreError as error:
        note_each([f"score-audio: {error.args[0]}", *error.args[1:]])
        return 1
    except KeyboardInterrupt:
        note("score-audio: cancelled.")
        return _CANCELLED
    return 0


def program() -> int:
    gc.disable()  # a quarter of starting up would go into it; terminal.py turns it on for the work
    if (status := main()) == _CANCELLED:
        sys.stdout.flush()
        os._exit(status)  # Python would wait for a download's threads to finish
    gc.freeze()  # and a second into looking for cycles on the way out
    return status
