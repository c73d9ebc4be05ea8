"""Render an exported take again from the record inside its file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import soundfile
import torch

from ..audio import Clip
from ..composite import loudness_name
from ..edit import LATER_FIELDS
from ..errors import MALFORMED, ScoreError, first_line
from ..picks import TAKE_PREFIX
from ..reading import read_audio
from ..runtime import Runtime
from ..settings import EDITS, Delivery, Edit, Sampling, Vary, check_prompt
from ..sound import Sound
from ..takes import TakeId
from .metadata import read_record
from .record import VERSION
from .writer import write_take

Settings = TypeVar("Settings", bound=Sampling | Edit)


@dataclass(frozen=True)
class Recorded:
    """A take record that has been checked."""

    record: dict[str, Any]
    take: TakeId
    sampling: Sampling
    delivery: Delivery
    edit: Edit | None

    @property
    def remarks(self) -> list[str]:
        if self.edit is None or self.record["version"] >= 3:
            return []
        change = "its new audio now gets the level and colour of its surroundings"
        if isinstance(self.edit, Vary):
            change = "it is now written in its source's channels and at its loudness"
        return [f"This edit is from before version 0.3.0 and may not sound the same: {change}."]


def read_recorded(path: Path) -> Recorded:
    record = read_record(path)
    if record is None:
        raise ScoreError(
            f"{path} has no take record. Replay needs a file as SCORE exported it; "
            "audio editors often drop the record when they save."
        )
    try:
        return _checked(record, path)
    except MALFORMED as error:
        raise ScoreError(f"The take record in {path} is damaged ({first_line(error)}).") from None


def _checked(record: dict[str, Any], path: Path) -> Recorded:
    if record["version"] > VERSION:
        raise ScoreError(f"{path} was written by a newer release of SCORE. Update to replay it.")
    if (recipe := record["recipe"]) is None:
        raise ScoreError(f"{path} is imported audio, so there is no recipe to rebuild it from.")
    if "graph" in recipe:
        raise ScoreError(
            f"{path} was made by {recipe['model']}, which runs only in ComfyUI. "
            "Run its workflow with the same seed."
        )
    edit = recipe.get("edit")
    texts = [recipe[key] for key in ("avoid", "model", "fingerprint", "precision")]
    texts += [record["prompt"], record["loudness"], *([edit["source"]] if edit else [])]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError("a number in place of text")
    if edit and edit["source"].startswith(TAKE_PREFIX):
        raise ScoreError(
            f"{path} is an edit of another take, which only its workflow can rebuild. "
            "Run that with the same seed and pick."
        )
    scores = {label: float(score) for label, score in record["scores"].items()}
    return Recorded(
        record | {"prompt": check_prompt(record["prompt"]), "scores": scores},
        TakeId.parse(record["take"]),
        _settings(Sampling, recipe),
        Delivery(**record["delivery"]),
        _settings(EDITS[edit["mode"]], LATER_FIELDS | edit) if edit else None,
    )


def _settings(kind: type[Settings], values: dict[str, Any]) -> Settings:
    return kind(**{field.name: values[field.name] for field in fields(kind)})


def replay(
    path: Path,
    folder: Path,
    runtime: Runtime,
    model_path: str | None = None,
    source_path: Path | None = None,
) -> Path:
    """Write the take of `path` into `folder`, in the same format. Nothing is searched or scored."""
    from ..ezaudio.model import load_ezaudio
    from ..ezaudio.source import describe

    found = read_recorded(path)
    prompt, recipe = found.record["prompt"], found.record["recipe"]
    recording = read_audio(source_path) if found.edit and source_path else None
    names = _names_of(recording, source_path) if recording and source_path else ()
    if found.edit and recipe["edit"]["source"] not in names:
        raise ScoreError(
            f"{path} is an edit. Give the audio that it was made from, unchanged, with --source."
        )
    # Half precision is slow on a CPU, and fp32 differs from it only by rounding.
    name, precision = recipe["model"], recipe["precision"] if runtime.prefers_fp16() else "fp32"
    try:
        model = load_ezaudio(model_path or Path(name).name, runtime, precision)
    except ScoreError as error:
        raise ScoreError(f"{path} needs the model {name}; give it with --model. {error}") from None
    if model.fingerprint != recipe["fingerprint"]:
        raise ScoreError(
            f"{path} was made with {name} ({recipe['fingerprint']}), but {model.name} has other "
            f"weights ({model.fingerprint}). Give the original with --model."
        )
    sound = Sound(describe(model, prompt, found.sampling, recipe["avoid"]), runtime)
    if found.edit and recording:
        sound = sound.edited(recording.as_own(), found.edit, recipe["edit"]["source"])
    matched = found.record["loudness"] == loudness_name(True)
    audio = sound.source.spliced(sound.clip(found.take), matched)
    return write_take(audio, found.record | {"version": VERSION}, folder, found.delivery)


def _names_of(recording: Clip, path: Path) -> Iterator[str]:
    """What a record may call its source."""
    yield recording.identity()
    yield recording.digest()  # lossy audio that came through ComfyUI's own loader
    with suppress(RuntimeError, ValueError, MemoryError):  # version 2 hashed libsndfile's decoding
        samples, rate = soundfile.read(
            path, 2 * recording.samples.shape[1], dtype="float32", always_2d=True
        )
        yield Clip(torch.from_numpy(samples).T, rate).digest()
