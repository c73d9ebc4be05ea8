"""score-audio edit"""

from argparse import Namespace

from ..errors import ScoreError
from ..settings import Edit, Extend, Loop, Replace, Vary
from . import generate


def _edit(arguments: Namespace) -> Edit:
    if arguments.replace is not None:
        start, end = arguments.replace
        return Replace(
            start, end, arguments.old_level, arguments.level, " ".join(arguments.channels)
        )
    if arguments.old_level or arguments.level is not None or arguments.channels:
        raise ScoreError("--old-level, --level and --channels go with --replace alone.")
    if arguments.extend is not None:
        return Extend(arguments.extend)
    return Loop(arguments.join) if arguments.vary is None else Vary(arguments.vary)


def run(arguments: Namespace) -> None:
    generate.run(arguments, _edit(arguments))
