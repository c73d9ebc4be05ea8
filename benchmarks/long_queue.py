"""Memory and the store's size over a long queue of searches in a real ComfyUI."""

import os
import random
import sys
import tempfile
from pathlib import Path

import psutil

from score_audio import mini

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.comfy import start_comfy
from support.graphs import change, search_graph

STORE_GB = 0.02  # in place of 10, which such short takes would never reach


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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as base:
        queue(Path(base))
