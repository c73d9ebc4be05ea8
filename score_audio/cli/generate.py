"""score-audio generate"""

import json
from argparse import Namespace
from typing import TYPE_CHECKING

from .. import mini
from ..api.request import SearchOptions, SearchRequest
from ..errors import require_count
from ..models import named_model
from ..runtime.files import require_writable, write_keeping_old
from ..settings import MAX_POOL, Delivery, Edit, Loop
from .arguments import options_of
from .output import note, note_each, print_takes, takes_as_json

if TYPE_CHECKING:
    from ..takes.ranking import Ranking


def run(arguments: Namespace, edit: Edit | None = None) -> None:
    request = SearchRequest.of(arguments.prompt, options_of(arguments, SearchOptions))
    if arguments.keep is not None:
        require_count("--keep", arguments.keep, (1, MAX_POOL))
    delivery = Delivery(arguments.format, arguments.rate, arguments.lufs)
    note_each(request.remarks)

    from ..api.studio import Editing, Studio
    from ..audio.reading import read_audio
    from ..export.delivery import fit_delivery
    from .terminal import terminal_runtime

    editing = None
    if edit:
        recording = read_audio(arguments.source)
        fit_delivery(delivery, recording.origin, len(recording.samples), isinstance(edit, Loop))
        editing = Editing(recording, edit)
    require_writable(arguments.out)
    latest: list[Ranking] = []

    def remember(takes: "Ranking") -> None:
        latest[:] = [takes]

    try:
        with terminal_runtime(arguments.device) as runtime:
            remember(Studio(runtime).search(request, editing, remember))
    except KeyboardInterrupt:
        if latest:
            note("Stopped. Writing the takes so far; the same command goes on from here.")
            _write(latest[0], arguments, delivery)
        raise
    _write(latest[0], arguments, delivery)
    if named_model(request.model).is_mini:
        note(mini.NOTICE)


def _write(takes: "Ranking", arguments: Namespace, delivery: Delivery) -> None:
    from ..export.writer import export
    from .terminal import terminal_runtime

    usable, files = takes.usable[: arguments.keep], {}
    with terminal_runtime("cpu") as runtime:
        for take, path in zip(usable, export(takes, usable, arguments.out, delivery), strict=True):
            files[take.number] = path.name
            runtime.progress("Writing", len(files), len(usable))
    listing, content = arguments.out / "takes.json", takes_as_json(takes, files)
    if kept := write_keeping_old(listing, (json.dumps(content, indent=2) + "\n").encode()):
        note(f"The earlier takes.json is now {kept.name}.")
    print_takes(takes, files)
    note_each(takes.remarks)
    calls = f"{content['nfe']} denoiser calls, {content['nfe_done']} of them new"
    note(f"{calls}. The takes are listed in {listing}.")
