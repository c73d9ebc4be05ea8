"""Render an exported take again from the record inside its file."""

from dataclasses import fields
from pathlib import Path

from ..audio import read_audio
from ..composite import loudness_name
from ..errors import ScoreError, first_line
from ..runtime import Runtime
from ..settings import EDITS, Delivery, Sampling, check_prompt
from ..sound import Sound
from ..takes import TakeId
from .containers import read_record
from .record import FORMAT, VERSION
from .writer import write_clips


def replay(
    path: Path,
    folder: Path,
    runtime: Runtime,
    model_path: str | None = None,
    source_path: Path | None = None,
) -> Path:
    """Write the take of `path` into `folder`, in the same format. Nothing is searched or scored."""
    record = read_record(path)
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ScoreError(
            f"{path} has no take record. Replay needs a WAV or FLAC as SCORE exported it; "
            "audio editors often drop the record when they save."
        )
    try:
        if record["version"] > VERSION:
            raise ScoreError(
                f"{path} was written by a newer release of SCORE. Update to replay it."
            )
        if (recipe := record["recipe"]) is None:
            raise ScoreError(f"{path} is imported audio, so there is no recipe to rebuild it from.")
        if "graph" in recipe:
            raise ScoreError(
                f"{path} was made by {recipe['model']}, which runs only in ComfyUI. "
                "Run its workflow with the same seed."
            )
        edit = source_digest = None
        if described := recipe.get("edit"):
            kind, source_digest = EDITS[described["mode"]], described["source"]
            edit = kind(**{field.name: described[field.name] for field in fields(kind)})
        numbers = {field.name: recipe[field.name] for field in fields(Sampling)}
        sampling, delivery = Sampling(**numbers), Delivery(**record["delivery"])
        take, matched = TakeId.parse(record["take"]), record["loudness"] == loudness_name(True)
        texts = (
            record["prompt"],
            *(recipe[k] for k in ("avoid", "model", "fingerprint", "precision")),
        )
        if not all(isinstance(text, str) for text in texts):
            raise TypeError("a number in place of text")
        prompt, avoid, name, fingerprint, precision = texts
        record["prompt"] = check_prompt(prompt)
        record["scores"] = {label: float(score) for label, score in record["scores"].items()}
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ScoreError(f"The take record in {path} is damaged ({first_line(error)}).") from None
    recording = read_audio(source_path) if source_path else None
    if edit and (recording is None or recording.digest() != source_digest):
        raise ScoreError(
            f"{path} is an edit. Give the audio that it was made from, unchanged, with --source."
        )

    from ..ezaudio.model import load_ezaudio
    from ..ezaudio.source import describe

    # Half precision is slow on a CPU, and fp32 differs from it only by rounding.
    precision = precision if runtime.prefers_fp16() else "fp32"
    try:
        model = load_ezaudio(model_path or Path(name).name, runtime, precision)
    except ScoreError as error:
        raise ScoreError(f"{path} needs the model {name}; give it with --model. {error}") from None
    if model.fingerprint != fingerprint:
        raise ScoreError(
            f"{path} was made with {name} ({fingerprint}), but {model.name} has other weights "
            f"({model.fingerprint}). Give the original with --model."
        )
    sound = Sound(describe(model, prompt, sampling, avoid), runtime)
    if edit and recording:
        sound = sound.edited(recording, edit)
    clip = sound.source.deliver(sound.clip(take), matched)
    return next(write_clips(iter([(clip, record)]), prompt, folder, delivery))
