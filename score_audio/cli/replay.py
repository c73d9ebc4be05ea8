"""score-audio replay"""

from argparse import Namespace

from ..api.studio import Studio
from ..export.replay import read_recorded
from .output import note_each, printable
from .terminal import terminal_runtime


def run(arguments: Namespace) -> None:
    recorded = read_recorded(arguments.file)
    with terminal_runtime(arguments.device) as runtime:
        given = arguments.out, arguments.model, arguments.source, arguments.guide
        written = Studio(runtime).replay(recorded, *given)
    note_each(recorded.remarks)
    print(printable(written))
