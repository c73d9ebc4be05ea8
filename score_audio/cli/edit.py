"""score-audio edit"""

from argparse import Namespace

from ..errors import ScoreError
from ..settings import EXPORT_RATES, Delivery, Edit, Extend, Loop, Replace, Vary
from .generate import make_takes


def _edit(arguments: Namespace) -> Edit:
    if arguments.replace is not None:
        return Replace(arguments.replace[0], arguments.replace[1], arguments.old_level)
    if arguments.old_level:
        raise ScoreError("--old-level goes with --replace alone. Leave it out.")
    if arguments.extend is not None:
        return Extend(arguments.extend)
    return Loop(arguments.loop) if arguments.vary is None else Vary(arguments.vary)


def run(arguments: Namespace) -> None:
    edit = _edit(arguments)
    if isinstance(edit, Loop):
        Delivery(arguments.format).require_loop_points()

    from ..audio import read_audio
    from ..edit import check_recording

    recording = read_audio(arguments.source)
    check_recording(recording)
    if isinstance(edit, Vary) and arguments.rate is None:  # it is made at the model's rate
        arguments.rate = min(max(recording.sample_rate, EXPORT_RATES[0]), EXPORT_RATES[1])
    make_takes(arguments, (recording, edit))
