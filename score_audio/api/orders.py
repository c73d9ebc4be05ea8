"""A cue sheet and the options of its run, as one request for each cue. Light to import."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..cue_sheets.sheet import Cue, read_sheet
from ..errors import ScoreError
from ..runtime.keys import dated, digest
from ..settings import Bed, Delivery, OneShot
from .request import ANY_SOUND, SearchRequest, kind_of

_FROM_CELLS = ("seconds", "variations", "avoid", "alpha", "stereo", "seed")


@dataclass(frozen=True)
class Order:
    cue: Cue
    request: SearchRequest
    delivery: Delivery

    def key(self, models: object) -> str:
        """Changes with whatever would give other files, and with nothing else."""
        request, judging, plan = self.request, self.request.judging, self.request.plan
        quality = getattr(judging.quality, "__qualname__", judging.quality)
        judges: list[object] = [judging.alpha, quality, judging.stats and dated(judging.stats)]
        judges.append(judging.matched)
        form = request.form and [request.form.kind, vars(request.form)]
        sound = [judging.prompt, judging.avoid, request.sampling, form, request.precision]
        if judging.like or judging.is_timed or set(judging.weights.values()) != {1}:
            audio = filter(None, (*judging.like, judging.guide))
            files = [_versions(each) if isinstance(each, Path) else each.digest() for each in audio]
            judges += [files, judging.hits, judging.weights, request.steer]
        search = [plan.method, plan.budget, plan.seed, request.variations or 1]
        return digest([models, judges, sound, search, self.delivery.as_json()])


def _versions(path: Path) -> list[str]:
    return [dated(file) for file in sorted([path, *path.rglob("*")]) if file.is_file()]


class Orders(NamedTuple):
    path: Path
    each: list[Order]
    remarks: list[str]


def read_orders(path: Path, options: Mapping[str, Any], delivery: Delivery) -> Orders:
    """The options stand in for empty cells."""
    orders: list[Order] = []
    SearchRequest.of(
        ANY_SOUND, {k: v for k, v in options.items() if k not in ("seconds", "stereo")}
    )
    replace(delivery, category="any").check_labels()
    sheet = read_sheet(
        path, kind_of(options), lambda c: orders.append(_order(c, options, delivery))
    )
    remarks = [f"Row {order.cue.row}: {text}" for order in orders for text in order.request.remarks]
    return Orders(path, orders, sheet.remarks + remarks)


def _order(cue: Cue, options: Mapping[str, Any], delivery: Delivery) -> Order:
    kind = cue.given.get("kind", kind_of(options))
    # Each name has a seed of its own, so that two cues with one prompt differ, in any row.
    own = {"seed": int(digest([options.get("seed", 0), cue.name.casefold()])[:7], 16)}
    own |= {"one_shot": kind == OneShot.kind, "loop": kind == Bed.kind}
    own |= {name: cue.given[name] for name in _FROM_CELLS if name in cue.given}
    own |= {} if kind == Bed.kind else {"stereo": False}
    labels = {name: cue.given[name] for name in ("lufs", "category") if name in cue.given}
    delivery = replace(delivery, name=cue.name, **labels)
    delivery.check_labels()
    if kind == Bed.kind and delivery.container == "flac":
        raise ScoreError("FLAC has no place for loop points. Choose a WAV format.")
    return Order(cue, SearchRequest.of(cue.prompt, {**options, **own}), delivery)
