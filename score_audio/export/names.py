"""What exported files are called, and where they may go."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from pathvalidate import is_valid_filename, sanitize_filename

from ..errors import ScoreError
from ..settings import UCS_PATTERN, Delivery

_PROMPT_BYTES, _FIELD_BYTES, _STEM_BYTES = 60, 100, 240
_NUMBER = "{number}"
# Windows takes these for devices, whatever follows a dot.
_DEVICE = re.compile(r"^(con|prn|aux|nul|(com|lpt)[\d¹²³])(?= *(\.|$))", re.IGNORECASE)


def subfolder(root: Path, typed: str) -> Path:
    """A folder below `root`, from a relative path that is valid on every system."""
    parts = [part.strip() for part in re.split(r"[/\\]", typed) if part.strip() not in ("", ".")]
    valid = all(part != ".." and is_valid_filename(part, platform="universal") for part in parts)
    if not valid or typed.lstrip().startswith(("/", "\\")):
        raise ScoreError(
            f'"{typed}" is not a folder inside the output folder. '
            'Use a name such as "audio/footsteps", without .. or any of <>:"|?*'
        )
    return root.joinpath(*parts)


def stem_for(prompt: str) -> str:
    words = "-".join(re.findall(r"[^\W_]+", prompt.lower()))
    return _cut(words, _PROMPT_BYTES).rstrip("-") or "sound"


def as_file_name(text: str) -> str:
    """Valid on every system, and neither hidden nor taken for a flag."""
    return sanitize_filename(_cut(text, _FIELD_BYTES), "-", "universal").strip(" .-")


def _cut(text: str, size: int) -> str:
    return text.encode(errors="replace")[:size].decode(errors="ignore")


def free_names(
    folder: Path, delivery: Delivery, usual: str, take: object, coming: int = 1
) -> Iterator[str]:
    """Names by the delivery's pattern, with `usual` for a name that it lacks.

    Numbers go on from the highest, so a later export never fills a gap among earlier ones.
    `coming` is how many files are about to be written, for the width of their numbers.
    """
    fields = {key: as_file_name(text) for key, text in delivery.labels.items()}
    fields |= {"name": fields["name"] or usual, "take": str(take or usual)}
    pattern = delivery.pattern or "{name}_{number}"
    if pattern == UCS_PATTERN:  # where only the gaps between the fields may be underscores
        fields = {key: text.replace("_", "-") for key, text in fields.items()}
    before, is_numbered, after = pattern.partition(_NUMBER)
    after = _cut(after.format_map(fields), _STEM_BYTES // 2)
    before = _cut(before.format_map(fields), _STEM_BYTES - len(after.encode()))
    before = _DEVICE.sub(r"\g<0>_", before)
    if not is_numbered:
        yield f"{before}.{delivery.container}"
        before += "_"
    known = re.compile(rf"{re.escape(before)}(?:(9+)x)?(\d+){re.escape(after)}\.\w+", re.IGNORECASE)
    used = [match for file in folder.iterdir() if (match := known.fullmatch(file.name))]
    width = max((len(match[1] or match[2]) for match in used), default=max(2, len(str(coming))))
    for number in count(max((int(match[2]) for match in used), default=0) + 1):
        # Once the digits run out, 100 would sort between 10 and 11.
        text = f"{number:0{width}}" if number < 10**width else f"{'9' * width}x{number:05}"
        yield f"{before}{text}{after}.{delivery.container}"
