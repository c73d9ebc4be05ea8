"""How long the take store takes to open and to recall a search, once it holds many takes.

The takes are noise of the size of EzAudio's, so 10,000 of them need 12 GB of temporary space.
"""

import argparse
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch.nn.functional as F

from score_audio.diffusion.noise import State
from score_audio.diffusion.recipe import Recipe
from score_audio.diffusion.source import Sound, Source
from score_audio.runtime.entries import AUDIO
from score_audio.runtime.store import Store
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Plan, Sampling
from score_audio.takes import history
from score_audio.takes.picks import mark_picked
from score_audio.takes.ranking import Ranking

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.toys import RUNTIME, mixed, toy_judges

PLAN = Plan("best-of-n", 47, matched=False)  # as many takes as the default search finishes
SOURCE = Source(
    (128, 500),
    [0, 1],
    advance=lambda x, *_: State(x, x),
    decode=lambda clean: 0.1 * F.interpolate(clean.flatten(1)[:, None], 240_000),
    sample_rate=24_000,
)


def run_search(store: Store, number: int) -> Ranking:
    sound = Sound(Recipe(f"sound {number}", "noise", Sampling(steps=1)), SOURCE)
    return search(Renderer(sound, RUNTIME, store), mixed(toy_judges()), PLAN)


def recall(store: Store, key: str) -> None:
    takes = history.recall(store, key)
    takes.audio(takes.best)


def report(name: str, job: Callable[[int], object], count: int) -> None:
    seconds = []
    for number in range(count):
        start = time.perf_counter()
        job(number)
        seconds.append(time.perf_counter() - start)
    cells = (f"{1000 * measure(seconds):.0f} ms" for measure in (statistics.median, max))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--takes", type=int, default=10_000)
    count = math.ceil(parser.parse_args().takes / PLAN.budget)
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder), max_bytes=math.inf)
        keys = [run_search(store, number).key for number in range(count)]
        print(f"{len(store.keys(AUDIO))} takes in {store.size / 1e9:.1f} GB\n")
        print("| | median | slowest |\n|---|---|---|")
        report("pick a take", lambda n: mark_picked(store, keys[n], "0:0"), count)
        half = min(count // 2, 20)  # each is read for the first time
        report("open the store", lambda _: Store(Path(folder)).begin(), half)
        report("recall a search and its best audio", lambda n: recall(store, keys[n]), half)
        report("run a stored search again", lambda n: run_search(store, half + n), half)
        report("unpick a take", lambda n: mark_picked(store, keys[n], "0:0", False), half)
        report("list all searches", lambda _: history.past_searches(store), 3)


if __name__ == "__main__":
    main()
