"""score-audio edit"""

from argparse import Namespace

from .. import mini
from ..errors import ScoreError
from ..settings import MINI_SAMPLING, SECONDS, Delivery, Edit, Extend, Loop, Replace, Vary
from .arguments import sampling_overrides
from .generate import make_takes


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
    return Loop(arguments.loop) if arguments.vary is None else Vary(arguments.vary)


def run(arguments: Namespace) -> None:
    edit, delivery = _edit(arguments), Delivery(arguments.format, arguments.rate, arguments.lufs)
    is_mini = arguments.model.lower() in mini.GENERATORS
    window = sampling_overrides(arguments).get(
        "seconds", MINI_SAMPLING.seconds if is_mini else SECONDS[1]
    )

    from ..edit import check_edit
    from ..reading import read_audio

    recording = read_audio(arguments.source)
    check_edit(recording, edit, window)
    delivery.fitted(recording.origin, len(recording.samples), isinstance(edit, Loop))
    make_takes(arguments, (recording, edit))
