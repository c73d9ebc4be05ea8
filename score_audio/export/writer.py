"""Write takes into a folder, never over another file."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..audio.clip import Clip, Spliced
from ..runtime.files import Content, write_new
from ..settings import Delivery
from ..takes.ranking import Ranking
from ..takes.take import Scored
from .containers import write_audio
from .delivery import fit_delivery
from .mastering import master, shortfall
from .metadata import Record, Tags, read_record
from .names import free_names, stem_for
from .record import take_record
from .revisions import revised


def file_content(
    audio: Spliced, record: Record, scratch: Path, fitted: Delivery, tags: Tags | None = None
) -> Content:
    mastered, reached = master(audio, fitted)
    record = record | {"delivery": fitted.as_json(), "reached": reached}
    return lambda file: write_audio(file, mastered, fitted, record, scratch, tags)


def write_take(
    audio: Spliced,
    record: Record,
    folder: Path,
    delivery: Delivery,
    tags: Tags | None = None,
    coming: int = 1,
) -> Path:
    """Under the name that is asked for, that of the user's own file, or one from the prompt."""
    clip = audio.clip
    delivery = fit_delivery(delivery, clip.origin, len(clip.samples), clip.loops)
    own, naming = clip.origin and clip.origin.stem, delivery
    if own and record["recipe"] is None and not delivery.name:  # it was only ranked
        naming = replace(delivery, pattern=delivery.pattern or "{name}")
    usual = own or stem_for(record["prompt"])
    names = free_names(folder, naming, usual, record.get("number"), coming)
    return write_new(folder, names, file_content(audio, record, folder, delivery, tags))


def delivery_for(takes: Ranking, clip: Clip, asked: Delivery) -> Delivery:
    asked = revised(asked, clip.origin) if takes.search else asked
    return fit_delivery(asked, clip.origin, len(clip.samples), clip.loops)


def export(
    takes: Ranking,
    chosen: Sequence[Scored],
    folder: Path,
    delivery: Delivery,
    tags: Tags | None = None,
    coming: int = 0,
) -> Iterator[Path]:
    for take in chosen:
        audio, record = takes.media.spliced(take, takes.matched), take_record(takes, take)
        fitted = delivery_for(takes, audio.clip, delivery)
        yield write_take(audio, record, folder, fitted, tags, coming or len(chosen))


def levels_of(path: Path) -> dict[str, float] | None:
    """What an exported file reached, unless it kept the user's own level."""
    return (read_record(path) or {}).get("reached")


def shortfalls(paths: Iterable[Path]) -> list[str]:
    """A line on each of these files that is under its loudness target."""
    records = ((path, read_record(path)) for path in paths)
    return [f"{path.name}: {why}" for path, r in records if r and (why := shortfall(r))]
