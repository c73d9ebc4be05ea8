"""Time each command, API call and template as users meet it, on mini-2 with both real judges.

Cold is a first run with an empty store: a new process, or for a template newly loaded models.
Warm is the same again, and next is another prompt after that.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import soundfile

import score_audio

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.browser import WORKFLOWS, Frontend, start_browser
from support.comfy import start_comfy

PROMPTS = ("rain falling", "rain falling", "sea waves")  # cold, warm and next
SMALL = {"model": "mini-2", "takes": 4}
MAKING = "--model mini-2 --out out"
COMMANDS = {
    "generate, 1 take": f"generate {{}} {MAKING} --takes 1 --steps 1 --seconds 0.5",
    "generate, 16 takes": f"generate {{}} {MAKING} --takes 16 --method best-of-n",
    "edit, 10 s": f"edit 10.wav {{}} --replace 2 3 {MAKING} --takes 4",
    "edit, 600 s": f"edit 600.wav {{}} --replace 2 3 {MAKING} --takes 4",
    "generate, a 20 s loop": f"generate {{}} {MAKING} --takes 1 --loop --seconds 20 --stereo",
    "cues, 1 cue": f"cues one.csv {MAKING} --takes 4",
    "rank, 10 s": "rank 10.wav --prompt {}",
    "calibrate, 12 files": "calibrate captions.csv --audio library --out statistics.json",
    "evaluate, 1 caption": "evaluate one.csv --model mini-2 --out table --takes 4 --seeds 1",
    "replay": "replay {file} --out again",
    "store list": "store list",
}
# What a template needs in order to run here. Those of other makers' models are left out.
ON_CANVAS = SMALL | {"seconds": 2, "steps": 20, "path": "10.wav", "sheet": "one.csv"}
ON_CANVAS |= {"hits": "0.4 1.1"}
OTHER_MODELS = ("Stable Audio 3 sound effect", "Three judges with AQA")
Rows = Iterator[tuple[str, list[str]]]


def make_inputs(folder: Path, files: int) -> None:
    rng = np.random.default_rng(0)
    (folder / "library").mkdir()
    lengths = {"10": 10, "600": 600} | {f"library/{number}": 1 for number in range(files)}
    for name, seconds in lengths.items():
        samples = rng.normal(0, 0.05, (48_000 * seconds, 2)).cumsum(0) % 0.2 - 0.1
        soundfile.write(folder / f"{name}.wav", samples, 48_000, "PCM_24")
    rows = [f"{number}.wav,{PROMPTS[number % 3]}\n" for number in range(12)]
    (folder / "captions.csv").write_text("".join(["file,caption\n", *rows]))
    (folder / "one.csv").write_text(f"name,prompt\nRain,{PROMPTS[0]}\n")


def timed(run: Callable[[], object]) -> str:
    start = time.perf_counter()
    run()
    return f"{time.perf_counter() - start:.2f}"


def empty_store(folder: Path) -> None:
    os.environ["SCORE_AUDIO_STORE"] = tempfile.mkdtemp(dir=folder)


def commands(folder: Path) -> Rows:
    def run(line: str, peaks: list[int]) -> None:
        command = [sys.executable, "-m", "score_audio", *shlex.split(line)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with psutil.Popen(command, cwd=folder, **quiet) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    peaks.append(process.memory_info().rss)
                time.sleep(0.02)
        if process.returncode:
            sys.exit(f"This failed: score-audio {line}")

    for name, line in COMMANDS.items():
        empty_store(folder)
        file = next(folder.glob("out/rain*"), "")
        lines = [line.format(f"'{prompt}'", file=f"'{file}'") for prompt in PROMPTS[:2]]
        peaks = [0]
        times = [timed(partial(run, each, peaks)) for each in lines]
        yield f"`{name}`", [*times, "", f"{max(peaks) / 1e9:.1f}"]


def api(folder: Path) -> Rows:
    def edit(file: str, prompt: str) -> Path:
        repaired = score_audio.edit(folder / file, prompt, score_audio.Replace(2, 3), **SMALL)
        return repaired.best.export(folder / "edits")

    def generate(prompt: str, **options: Any) -> Path:
        return score_audio.generate(prompt, **options).best.export(folder / "takes")

    files = len(list(folder.glob("library/*")))
    directed = {"like": folder / "10.wav", "avoid": "speech", "hits": [0.4, 1]}
    calls = {
        "generate, 4 takes": partial(generate, **SMALL),
        "generate, 4 directed takes": partial(generate, **SMALL, **directed),
        "generate, the default search": partial(generate, model="mini-2"),
        "edit, 10 s": partial(edit, "10.wav"),
        "edit, 600 s": partial(edit, "600.wav"),
        "rank, 10 s": partial(score_audio.rank, folder / "10.wav"),
        "rank, 10 s, directed": partial(score_audio.rank, folder / "10.wav", **directed),
        f"rank, {files} files of 1 s": partial(score_audio.rank, folder / "library"),
        "replay": lambda _: score_audio.replay(min(folder.glob("takes/*")), folder / "again"),
    }
    for name, call in calls.items():
        empty_store(folder)
        score_audio.unload()
        yield f"{name}, in Python", [*(timed(partial(call, prompt)) for prompt in PROMPTS), ""]


def templates(folder: Path) -> Rows:
    with start_comfy(folder / "host") as comfy:
        for file in ("10.wav", "one.csv"):
            shutil.copy(folder / file, comfy.base / "input")
        graphs = {}
        with start_browser() as browser:
            frontend = Frontend(browser, comfy)
            for path in sorted(WORKFLOWS.glob("*.json")):
                if path.stem not in OTHER_MODELS:
                    frontend.load(path.stem)
                    graphs[path.stem] = frontend.prompt()
        for number, (name, graph) in enumerate(graphs.items()):
            comfy.ask("/free", {"unload_models": True, "free_memory": True})
            times = []
            for prompt in PROMPTS:
                for inputs in (node["inputs"] for node in graph.values()):
                    wanted = ON_CANVAS | {"prompt": prompt, "seed": number}
                    typed = [key for key, value in inputs.items() if not isinstance(value, list)]
                    inputs |= {key: wanted[key] for key in typed if key in wanted}
                times.append(timed(partial(comfy.run, graph)))
            yield name, [*times, ""]


def main() -> None:
    parts = {"commands": commands, "api": api, "templates": templates}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--files", type=int, default=400, help="of the library")
    options = parser.parse_args()
    print("| seconds | cold | warm | next | peak GB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        make_inputs(Path(folder), options.files)
        for part in options.parts:
            for name, cells in parts[part](Path(folder)):
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
