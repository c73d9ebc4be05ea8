"""Run the search methods on many prompts and seeds, and add their winners to a file.

Stop it at any time: it goes on where the file ends. methods_report.py compares the methods.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import closed_form
import torch

from score_audio import mini
from score_audio.diffusion.source import Sound
from score_audio.ezaudio.model import load_ezaudio
from score_audio.ezaudio.source import describe
from score_audio.rewards.aesthetics import Aesthetics
from score_audio.rewards.clap import Clap
from score_audio.rewards.composite import composite, single, standardize
from score_audio.rewards.judge import Brief, Judge
from score_audio.rewards.jury import Jury, Subject, averaged
from score_audio.runtime.devices import Runtime
from score_audio.runtime.store import Store
from score_audio.search.driver import search
from score_audio.search.methods import most_finalists
from score_audio.search.rendering import Renderer
from score_audio.settings import CLAP_MODELS, PRECISIONS, Plan, Sampling
from score_audio.takes.variations import sketch

CLOSED_FORMS = {
    "gaussian": closed_form.on_ezaudios_schedule,
    "gaussian-flow": lambda _: closed_form.on_a_flow(),
}
SEARCHES = [
    *(f"best-of-n:{budget}:full" for budget in (8, 16, 32, 64)),
    *(f"refine:{budget}:quick" for budget in (12, 16, 24)),
    "best-of-n:16:quick",
]
UNSEEN_DELAYS = (0.0033, 0.01, 0.0167)  # between those that Refine hears
TOP = 4


def set_up(
    name: str, precision: str, runtime: Runtime
) -> tuple[Sequence[str], Callable[[str, Sampling], Sound], list[Judge]]:
    """The prompts, what makes a sound of each, and the judges of prompt match and quality."""
    if name in CLOSED_FORMS:
        coarse = closed_form.Nearness("clap", slice(closed_form.SIZE // 4), runtime)
        judges: list[Judge] = [coarse, closed_form.Nearness("pq", slice(None), runtime)]
        return [name], lambda _, sampling: CLOSED_FORMS[name](sampling), judges
    model = load_ezaudio(name, runtime, precision)

    def sound_of(prompt: str, sampling: Sampling) -> Sound:
        return describe(model, prompt, {"steps": sampling.steps, "schedule": sampling.schedule})

    return mini.PROMPTS, sound_of, [Clap(CLAP_MODELS[0], runtime), Aesthetics(runtime)]


def run(renderer: Renderer, judges: list[Judge], plan: Plan) -> dict[str, Any]:
    takes = search(renderer, composite(*(standardize(single(j)) for j in judges), 0.5), plan)
    best, media = takes.best, renderer.media(plan.seed)

    def every_axis(delays: Sequence[float]) -> dict[str, float]:
        clip = partial(media.judged, best)
        winner = Subject(media.shelf, str(best.id), Brief(takes.prompt), clip, best.checksum)
        copies = [winner._replace(delay=delay) for delay in delays]
        verdict = averaged(Jury(judges, plan.matched, renderer.store).judge(copies))
        return {axis: score for scores in verdict.scores.values() for axis, score in scores.items()}

    is_refined = plan.method == "refine"
    found = {
        "calls": takes.search.nfe,
        "judged": len(takes.ranked) + is_refined * most_finalists(plan),
        "judging calls": renderer.source.judging_calls,
        "winner": every_axis([0]),
        "unseen": every_axis(UNSEEN_DELAYS if plan.matched else [0]),
        "top": [take.scores for take in takes.usable[:TOP]],
        "plain": [take.scores for take in takes.usable if plan.method == "best-of-n"],
    }
    if plan.matched:  # it is audio
        top = torch.stack([sketch(takes.audio(take)) for take in takes.usable[:TOP]])
        found["apart"] = torch.pdist(top).tolist()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", choices=["mini-2", "l", "xl", *CLOSED_FORMS])
    add("out", type=Path)
    add("--seeds", type=int, nargs=2, default=[0, 3], metavar=("FIRST", "STOP"))
    add("--searches", nargs="+", metavar="METHOD:BUDGET:SCHEDULE", default=SEARCHES)
    add("--precision", choices=PRECISIONS, default="auto")
    add("--store", type=Path, help="a folder that keeps the takes for another run")
    options, runtime = parser.parse_args(), Runtime()
    prompts, sound_of, judges = set_up(options.model, options.precision, runtime)
    options.out.touch()
    rows = map(json.loads, options.out.read_text(encoding="utf-8").splitlines())
    done = {(row["prompt"], row["seed"], row["search"]) for row in rows}
    for repeat, (index, prompt) in product(range(*options.seeds), enumerate(prompts)):
        seed, store = repeat * len(prompts) + index, Store(options.store)
        for name in (name for name in options.searches if (prompt, seed, name) not in done):
            method, budget, schedule = name.split(":")
            renderer = Renderer(sound_of(prompt, Sampling(schedule=schedule)), runtime, store)
            plan = Plan(method, int(budget), seed, matched=options.model not in CLOSED_FORMS)
            row = {"prompt": prompt, "seed": seed, "search": name, **run(renderer, judges, plan)}
            with options.out.open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")


if __name__ == "__main__":
    main()
