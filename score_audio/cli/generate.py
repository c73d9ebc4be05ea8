"""score-audio generate"""

import json
from argparse import Namespace
from typing import TYPE_CHECKING

from .. import mini
from ..api.request import ANY_SOUND, DeliveryOptions, SearchOptions, SearchRequest, delivery_of
from ..errors import require_count
from ..models import named_model
from ..runtime.files import require_writable, write_keeping_old
from ..settings import HANDFUL, MAX_POOL, Bed, Delivery, Edit, Loop
from .arguments import options_of
from .output import note, note_each, print_takes, takes_as_json

if TYPE_CHECKING:
    from ..takes.ranking import Ranking
    from ..takes.take import Scored


def run(arguments: Namespace, edit: Edit | None = None) -> None:
    options = options_of(arguments, SearchOptions) | {"prompt": arguments.prompt}
    request = SearchRequest.of(arguments.prompt or ANY_SOUND if edit else arguments.prompt, options)
    if arguments.keep is not None:
        require_count("--keep", arguments.keep, (1, MAX_POOL))
    delivery = delivery_of(options_of(arguments, DeliveryOptions))

    from ..api.studio import Editing, Studio
    from ..audio.reading import read_audio
    from ..export.delivery import fit_delivery
    from ..export.metadata import record_in
    from ..export.revisions import as_revision, revised
    from ..takes.ear import by_ear, resolved
    from .terminal import terminal_runtime

    editing = None
    if edit:
        editing = Editing(recording := read_audio(arguments.source), edit)
        origin, channels = recording.origin, len(recording.samples)
        options = as_revision(record_in(origin), options)
        request = SearchRequest.of(options.get("prompt", ""), options)
        fit_delivery(revised(delivery, origin), origin, channels, isinstance(edit, Loop))
    else:
        fit_delivery(delivery, None, 1, isinstance(request.form, Bed))
    note_each(request.remarks)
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
    _write(by_ear(latest[0], resolved(latest[0], request.judging.thumbs)), arguments, delivery)
    if named_model(request.model).is_mini:
        note(mini.NOTICE)


def _chosen(takes: "Ranking", arguments: Namespace) -> list["Scored"]:
    from ..takes.take import ASKED_FOR
    from ..takes.variations import best_by_founder, variations

    bred = [take for take in takes.usable if take.round == ASKED_FOR]
    if arguments.variations:
        return variations(takes, arguments.variations, (bred or takes.usable)[0])
    if bred or arguments.keep or (arguments.method, arguments.command) == ("best-of-n", "generate"):
        return (bred or takes.usable)[: arguments.keep]
    return best_by_founder(takes)[:HANDFUL]


def _write(takes: "Ranking", arguments: Namespace, delivery: Delivery) -> None:
    from ..export.sets import as_a_set
    from ..export.writer import export, levels_of, shortfalls
    from ..takes.variations import shortage
    from .terminal import terminal_runtime

    chosen, files, reached = _chosen(takes, arguments), {}, {}
    if arguments.variations:
        delivery = as_a_set(takes, chosen, delivery)
        takes = takes.noting(shortage(takes, len(chosen), arguments.variations))
    with terminal_runtime("cpu") as runtime:
        for take, path in zip(chosen, export(takes, chosen, arguments.out, delivery), strict=True):
            files[take.number] = path.name
            reached[take.number] = levels_of(path)
            runtime.progress("Writing", len(files), len(chosen))
    listing, content = arguments.out / "takes.json", takes_as_json(takes, files, reached)
    if kept := write_keeping_old(listing, (json.dumps(content, indent=2) + "\n").encode()):
        note(f"The earlier takes.json is now {kept.name}.")
    print_takes(takes, files, reached)
    note_each([*takes.remarks, *shortfalls(arguments.out / name for name in files.values())])
    calls = f"{content['nfe']} denoiser calls, {content['nfe_done']} of them new"
    note(f"{calls}. The takes are listed in {listing}.")
