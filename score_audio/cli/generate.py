"""score-audio generate"""

import json
from argparse import Namespace
from dataclasses import replace

from .. import mini
from ..errors import require_range
from ..files import require_writable, write_keeping_old
from ..settings import SHARE, Delivery, Plan, check_prompt
from .arguments import sampling_overrides
from .output import note, print_takes, takes_as_json


def run(arguments: Namespace) -> None:
    prompt = check_prompt(arguments.prompt)
    require_range("--alpha", arguments.alpha, SHARE)
    overrides = sampling_overrides(arguments)
    plan = Plan(
        arguments.method,
        arguments.takes,
        arguments.seed,
        matched=not arguments.as_generated,
        batch_size=arguments.batch_size,
    )
    delivery = Delivery(arguments.format, arguments.rate, arguments.lufs)
    require_writable(arguments.out)

    from ..calibration import read_calibration
    from ..export.writer import export
    from ..ezaudio.model import load_ezaudio
    from ..ezaudio.source import describe
    from ..search import search
    from ..sound import Sound
    from .shared import load_reward, terminal_runtime

    calibration = arguments.stats and read_calibration(arguments.stats)
    with terminal_runtime(arguments.device) as runtime:
        model = load_ezaudio(arguments.model, runtime, arguments.precision)
        reward = load_reward(arguments, calibration, runtime)
        source = describe(model, prompt, replace(model.defaults, **overrides), arguments.avoid)
        takes = search(Sound(source, runtime), reward, plan)
        usable = takes.usable
        files = {}
        for take, path in zip(usable, export(takes, usable, arguments.out, delivery), strict=True):
            files[take.number] = path.name
            runtime.progress("Writing", len(files), len(usable))

    listing = arguments.out / "takes.json"
    content = json.dumps(takes_as_json(takes, files), indent=2) + "\n"
    if kept := write_keeping_old(listing, content.encode()):
        note(f"The earlier takes.json is now {kept.name}.")
    print_takes(takes, files)
    note(f"{takes.nfe} denoiser calls. The takes are listed in {listing}.")
    if model.name == "mini":
        note(mini.NOTICE)
