"""A workflow's thumbnail: a sketch of its method, over its name."""

import math
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

SIZE = 1200  # drawn large, then reduced
GROUND, DIM, TEXT = "#1d2026", "#59616e", "#eef1f5"
_HITS = (204, 428, 834)
ACCENTS = {
    "naive": "#cc79a7",
    "Best-of-N": "#56b4e9",
    "EvoSearch": "#e69f00",
    "imported": "#2bb88f",
    "Refine": "#d8c92f",
    "replace": "#f07b3c",
    "loop": "#8f9bff",
    "hits": "#ef6f8e",
}


def _waveform(
    draw: ImageDraw.ImageDraw,
    left: int,
    y: int,
    height: int,
    colour: str,
    seed: int,
    hits: tuple[int, ...] = (),
) -> None:
    rng = random.Random(seed)
    onsets = hits or [rng.uniform(left, 900) for _ in range(3)]
    for x in range(left, 1080, 14):
        level = max((math.exp((onset - x) / 70) for onset in onsets if x >= onset), default=0)
        reach = 3 + height * level * rng.uniform(0.6, 1)
        draw.line([x, y - reach, x, y + reach], colour, 8)


def draw_thumbnail(caption: str, method: str, path: Path) -> None:
    image = Image.new("RGB", (SIZE, SIZE), GROUND)
    draw, accent, seed = ImageDraw.Draw(image), ACCENTS[method], sum(caption.encode())
    if method == "naive":
        _waveform(draw, 120, 460, 200, accent, seed)
    elif method == "hits":
        for row in range(3):
            _waveform(draw, 120, 240 + 220 * row, 90, DIM if row else accent, seed + row, _HITS)
        for x in _HITS:
            draw.line([x - 14, 110, x - 14, 810], TEXT, 6)
    elif method in ("replace", "loop"):
        rng = random.Random(seed)
        for x in range(120, 1080, 14):
            is_new = abs(x - 600) < 130 if method == "replace" else abs(x - 600) > 370
            reach = (150 + 50 * math.sin(x * math.pi / 240)) * rng.uniform(0.6, 1)
            draw.line([x, 460 - reach, x, 460 + reach], accent if is_new else DIM, 8)
    else:
        starts = {"EvoSearch": {2: 340, 3: 560}, "Refine": {2: 340, 3: 500, 4: 660}}.get(method, {})
        winner = max(starts, default=seed % 5)
        for row in range(5):
            left = starts.get(row, 120)
            y = 180 + 140 * row
            if left > 120:
                draw.line([left - 60, y - 130, left - 60, y, left - 14, y], accent, 8, "curve")
            _waveform(draw, left, y, 58, accent if row == winner else DIM, seed + row)
    title, _, detail = caption.partition(", ")
    draw.text((120, 880), title, TEXT, ImageFont.load_default(116))
    draw.text((120, 1020), detail, accent, ImageFont.load_default(84))
    image.resize((400, 400), Image.Resampling.LANCZOS).save(path, quality=88)
