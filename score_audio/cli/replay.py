"""score-audio replay"""

from argparse import Namespace

from ..export.replay import read_recorded, replay
from .output import note_each, printable
from .shared import terminal_runtime


def run(arguments: Namespace) -> None:
    folder = arguments.out or arguments.file.parent
    with terminal_runtime(arguments.device) as runtime:
        written = replay(arguments.file, folder, runtime, arguments.model, arguments.source)
    note_each(read_recorded(arguments.file).remarks)
    print(printable(written))
