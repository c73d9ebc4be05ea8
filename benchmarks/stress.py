"""Time and memory on mini-2: at ten times the usual size, and over a long queue."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile

from score_audio import mini

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.comfy import start_comfy
from support.graphs import change, search_graph

STORE_GB = 0.02  # in place of 10, which such short takes would never reach
GENERATE = "generate rain --model mini-2 --out out"
RANK = "--prompt rain"
COMMANDS = {
    "takes": (16, f"{GENERATE} --method best-of-n --seconds 1 --steps 4 --takes {{}}"),
    "steps": (20, f"{GENERATE} --takes 4 --steps {{}}"),
    "words of the prompt": (3, "generate {words} --model mini-2 --takes 4 --out out"),
    "seconds of a ranked clip": (10, f"rank {{}}.wav {RANK}"),
    "seconds of an edited clip": (
        60,
        "edit {}.wav rain --replace 2 3 --model mini-2 --takes 4 --out out",
    ),
}


def measure(command: str, folder: Path) -> str:
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    empty_store = os.environ | {"SCORE_AUDIO_STORE": tempfile.mkdtemp(dir=folder)}
    with psutil.Popen(
        [sys.executable, "-m", "score_audio", *command.split()],
        cwd=folder,
        env=empty_store,
        **quiet,
    ) as run:
        while run.poll() is None:
            peak = max(peak, run.memory_info().rss)
            time.sleep(0.02)
    if run.returncode:
        sys.exit(f"This failed: score-audio {command}")
    return f"{time.perf_counter() - start:.0f} s, {peak / 1e9:.1f} GB"


def sizes(folder: Path) -> None:
    for seconds in (10, 100, 60, 600):
        samples = np.random.default_rng(0).normal(0, 0.05, (48_000 * seconds, 2))
        soundfile.write(folder / f"{seconds}.wav", samples, 48_000, "PCM_24")
    print("| | usual | ten times |\n|---|---|---|")
    for name, (usual, command) in COMMANDS.items():
        typed = {n: command.format(n, words=",".join(["rain"] * n)) for n in (usual, 10 * usual)}
        cells = [f"{n}: {measure(line, folder)}" for n, line in typed.items()]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def queue(folder: Path) -> None:
    rng, graphs = random.Random(0), []
    for number in range(200):
        if number % 4 == 0:
            prompt = f"{rng.choice(mini.PROMPTS)}, take {number}"
        if number % 2 == 0:
            seed = rng.randrange(2**32)
        graph = search_graph(prompt, seed=seed, method="Refine", takes=5)
        graphs.append(change(change(graph, "mix", alpha=rng.random()), "sound", seconds=0.5))
    print("| searches | memory | store |\n|---|---|---|")
    os.environ["SCORE_AUDIO_STORE_GB"] = str(STORE_GB)
    with start_comfy(folder) as comfy:
        for done, prompt_id in enumerate([comfy.queue(graph) for graph in graphs], 1):
            if (status := comfy.finish(prompt_id)["status"])["status_str"] != "success":
                sys.exit(str(status))
            if done % 25 == 0:
                memory = psutil.Process(comfy.pid).memory_info().rss
                store = sum(
                    file.stat().st_size for file in comfy.store.rglob("*") if file.is_file()
                )
                print(f"| {done} | {memory / 1e9:.2f} GB | {store / 1e6:.1f} MB |", flush=True)


def main() -> None:
    runs = {"sizes": sizes, "queue": queue}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=runs)
    with tempfile.TemporaryDirectory() as folder:
        runs[parser.parse_args().run](Path(folder))


if __name__ == "__main__":
    main()
