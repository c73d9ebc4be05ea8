"""score-audio rank"""

import json
from argparse import Namespace

from ..api.request import RankOptions, RankRequest
from ..rewards.prompts import remarks_on
from .arguments import options_of
from .output import note_each, note_skipped, print_takes, takes_as_json


def run(arguments: Namespace) -> None:
    request = RankRequest.of(arguments.prompt, options_of(arguments, RankOptions))
    note_each(remarks_on(request.prompt, request.avoid))

    from ..api.studio import Studio
    from ..takes.ear import by_ear, resolved
    from .terminal import terminal_runtime

    skipped: list[str] = []

    def skip(why: str) -> None:
        skipped.append(why)
        note_skipped(why)

    with terminal_runtime(arguments.device) as runtime:
        takes = Studio(runtime).rank(arguments.paths, request, skip)
    takes = by_ear(takes, resolved(takes, request.thumbs))

    names = {take.number: str(take.id) for take in takes.ranked}
    if arguments.json:
        print(json.dumps(takes_as_json(takes, names, {}) | {"skipped": skipped}, indent=2))
    else:
        print_takes(takes, names, {})
    note_each(takes.remarks)
