"""score-audio replay"""

from argparse import Namespace

from ..export.replay import replay
from .output import printable
from .shared import terminal_runtime


def run(arguments: Namespace) -> None:
    folder = arguments.out or arguments.file.parent
    with terminal_runtime(arguments.device) as runtime:
        written = replay(arguments.file, folder, runtime, arguments.model, arguments.source)
    print(printable(written))
