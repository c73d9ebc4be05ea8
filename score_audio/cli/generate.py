"""score-audio generate"""

import json
from argparse import Namespace
from typing import TYPE_CHECKING

from .. import mini
from ..errors import require_count, require_range
from ..files import require_writable, write_keeping_old
from ..prompts import remarks_on, require_english
from ..settings import (
    MAX_POOL,
    SHARE,
    Delivery,
    Edit,
    Plan,
    check_prompt,
)
from .arguments import sampling_overrides
from .output import note, note_each, print_takes, takes_as_json

if TYPE_CHECKING:
    from ..audio import Clip


def run(arguments: Namespace) -> None:
    make_takes(arguments)


def make_takes(arguments: Namespace, editing: "tuple[Clip, Edit] | None" = None) -> None:
    prompt = check_prompt(arguments.prompt)
    require_range("--alpha", arguments.alpha, SHARE)
    if arguments.keep is not None:
        require_count("--keep", arguments.keep, (1, MAX_POOL))
    overrides = sampling_overrides(arguments)
    plan = Plan(
        arguments.method,
        arguments.takes,
        arguments.seed,
        matched=not arguments.as_generated,
        batch_size=arguments.batch_size,
    )
    delivery = Delivery(arguments.format, arguments.rate, arguments.lufs)
    require_english(prompt, arguments.avoid)
    note_each(remarks_on(prompt, arguments.avoid))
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
        model = load_ezaudio(arguments.model, runtime, arguments.precision, arguments.compile)
        sound = Sound(describe(model, prompt, overrides, arguments.avoid), runtime)
        sound = sound.edited(*editing) if editing else sound
        takes = search(sound, load_reward(arguments, calibration, runtime), plan)
        usable = takes.usable[: arguments.keep]
        files = {}
        for take, path in zip(usable, export(takes, usable, arguments.out, delivery), strict=True):
            files[take.number] = path.name
            runtime.progress("Writing", len(files), len(usable))

    listing = arguments.out / "takes.json"
    content = json.dumps(takes_as_json(takes, files), indent=2) + "\n"
    if kept := write_keeping_old(listing, content.encode()):
        note(f"The earlier takes.json is now {kept.name}.")
    print_takes(takes, files)
    note_each(takes.remarks)
    note(f"{takes.nfe} denoiser calls. The takes are listed in {listing}.")
    if model.name in mini.GENERATORS:
        note(mini.NOTICE)
