"""score-audio rank"""

import json
from argparse import Namespace

from ..errors import require_range
from ..prompts import remarks_on, require_english
from ..settings import SHARE, check_prompt
from .output import note_each, note_skipped, print_takes, takes_as_json


def run(arguments: Namespace) -> None:
    prompt = check_prompt(arguments.prompt)
    require_range("--alpha", arguments.alpha, SHARE)
    require_english(prompt)
    note_each(remarks_on(prompt))

    from ..calibration import read_calibration
    from ..imported import find_files, rank_files
    from .shared import load_reward, terminal_runtime

    skipped: list[str] = []

    def skip(why: str) -> None:
        skipped.append(why)
        note_skipped(why)

    calibration = arguments.stats and read_calibration(arguments.stats)
    files = find_files(arguments.paths, skip)
    with terminal_runtime(arguments.device) as runtime:
        reward = load_reward(arguments, calibration, runtime)
        takes = rank_files(files, prompt, reward, not arguments.as_generated, skip)

    names = {take.number: str(take.id) for take in takes.ranked}
    if arguments.json:
        print(json.dumps(takes_as_json(takes, names) | {"skipped": skipped}, indent=2))
    else:
        print_takes(takes, names)
    note_each(takes.remarks)
