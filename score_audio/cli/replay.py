"""score-audio replay"""

from argparse import Namespace

from ..api.studio import Studio
from ..export.replay import read_recorded
from .output import note_each, printable
from .terminal import terminal_runtime


def run(arguments: Namespace) -> None:
    recorded = read_recorded(arguments.file)
    with terminal_runtime(arguments.device) as runtime:
        written = Studio(runtime).replay(recorded, arguments.out, arguments.model, arguments.source)
    note_each(recorded.remarks)
    print(printable(written))
