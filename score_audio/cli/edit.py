"""score-audio edit"""

from argparse import Namespace

from ..errors import ScoreError
from ..settings import Edit, Extend, Loop, Replace, Vary
from .generate import make_takes


def _edit(arguments: Namespace) -> Edit:
    if arguments.replace is not None:
        return Replace(*arguments.replace)
    if arguments.extend is not None:
        return Extend(arguments.extend)
    return Loop(arguments.loop) if arguments.vary is None else Vary(arguments.vary)


def run(arguments: Namespace) -> None:
    edit = _edit(arguments)
    if isinstance(edit, Loop) and arguments.format.startswith("flac"):
        raise ScoreError("FLAC has no place for loop points. Use --format wav24 or wav16.")

    from ..audio import read_audio
    from ..edit import check_recording

    recording = read_audio(arguments.source)
    check_recording(recording)
    make_takes(arguments, (recording, edit))
