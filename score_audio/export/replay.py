"""Render an exported take again from the record inside its file."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

from ..audio import read_audio
from ..composite import loudness_name
from ..errors import MALFORMED, ScoreError, first_line
from ..picks import TAKE_PREFIX
from ..runtime import Runtime
from ..settings import EDITS, Delivery, Edit, Sampling, check_prompt
from ..sound import Sound
from ..takes import TakeId
from .containers import read_record
from .record import FORMAT, VERSION
from .writer import write_clips

Settings = TypeVar("Settings", bound=Sampling | Edit)


@dataclass(frozen=True)
class Recorded:
    """A take record that has been checked."""

    record: dict[str, Any]
    take: TakeId
    sampling: Sampling
    delivery: Delivery
    edit: Edit | None


def read_recorded(path: Path) -> Recorded:
    record = read_record(path)
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ScoreError(
            f"{path} has no take record. Replay needs a WAV or FLAC as SCORE exported it; "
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
        _settings(EDITS[edit["mode"]], edit) if edit else None,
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
    recording = read_audio(source_path) if source_path else None
    if found.edit and (recording is None or recording.digest() != recipe["edit"]["source"]):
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
        sound = sound.edited(recording, found.edit)
    matched = found.record["loudness"] == loudness_name(True)
    clip = sound.source.deliver(sound.clip(found.take), matched)
    return next(write_clips([(clip, found.record)], prompt, folder, found.delivery))
