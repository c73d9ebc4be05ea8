"""The `score-audio` command. Models are imported only once the arguments have been checked."""

import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import ScoreError
from .arguments import build_parser
from .output import note


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a Windows pipe cannot encode every prompt
            stream.reconfigure(errors="backslashreplace")
    try:
        import_module(f".{arguments.command}", __name__).run(arguments)
    except ScoreError as error:
        note(f"score-audio: {error}")
        return 1
    except KeyboardInterrupt:
        note("score-audio: cancelled.")
        return 130
    return 0
