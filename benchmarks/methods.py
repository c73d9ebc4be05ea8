"""Run the search methods on many prompts and seeds, and add their winners to a file.

Stop it at any time: it goes on where the file ends. methods_report.py compares the methods.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, cast

import closed_form
import torch
import torch.nn.functional as F

from score_audio import mini
from score_audio.diffusion.source import Sound
from score_audio.ezaudio.model import load_ezaudio
from score_audio.ezaudio.schedule import signal_levels
from score_audio.ezaudio.source import describe
from score_audio.rewards.aesthetics import Aesthetics
from score_audio.rewards.clap import Clap
from score_audio.rewards.composite import composite, single, standardize
from score_audio.rewards.judge import Brief, Judge
from score_audio.rewards.jury import Jury, Subject
from score_audio.runtime.devices import Runtime
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import CLAP_MODELS, Plan
from score_audio.takes.take import Scored, TakeId
from score_audio.takes.variations import sketch

CLOSED_FORMS = {
    "gaussian": (signal_levels(100), 1.0),
    "gaussian-flow": (closed_form.flow_levels(8, shift=2), 0.0),
}
DELAY_SECONDS = 0.007  # inaudible, so a gain that it removes was luck with the judges
TOP = 4


def set_up(
    name: str, runtime: Runtime
) -> tuple[Sequence[str], Callable[[str], Sound], list[Judge]]:
    """The prompts, what makes a sound of each, and the judges of prompt match and quality."""
    if name in CLOSED_FORMS:
        coarse = closed_form.Nearness("clap", slice(closed_form.SIZE // 4), runtime)
        judges: list[Judge] = [coarse, closed_form.Nearness("pq", slice(None), runtime)]
        return [name], lambda _: closed_form.gaussian(*CLOSED_FORMS[name]), judges
    model = load_ezaudio(name, runtime)
    judges = [Clap(CLAP_MODELS[0], runtime), Aesthetics(runtime)]
    return mini.PROMPTS, lambda prompt: describe(model, prompt, model.defaults), judges


def run(renderer: Renderer, judges: list[Judge], plan: Plan) -> dict[str, Any]:
    takes = search(renderer, composite(*(standardize(single(j)) for j in judges), 0.5), plan)

    def every_axis(take: Scored, delay: float = 0) -> dict[str, float]:
        clip = renderer.clip(cast(TakeId, take.id))
        shift = round(delay * clip.sample_rate)
        clip = replace(clip, samples=F.pad(clip.samples, (shift, -shift)))
        subject = Subject(clip.digest(), "", Brief(takes.prompt), lambda: clip)
        (verdict,) = Jury(judges, plan.matched, renderer.store).judge([subject])
        return {axis: score for scores in verdict.scores.values() for axis, score in scores.items()}

    found = {
        "calls": takes.search.nfe / renderer.render([TakeId(plan.seed, 0)])[0].calls,
        "judged": len(takes.ranked),
        "winner": every_axis(takes.best),
        "founders": [take.scores for take in takes.usable if take.round == 0],
    }
    if plan.matched:  # it is audio
        top = torch.stack([sketch(takes.audio(take)) for take in takes.usable[:TOP]])
        found |= {
            "delayed": every_axis(takes.best, DELAY_SECONDS),
            "apart": torch.pdist(top).tolist(),
        }
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", choices=["mini-2", "l", "xl", *CLOSED_FORMS])
    add("out", type=Path)
    add("--seeds", type=int, nargs=2, default=[0, 4], metavar=("FIRST", "STOP"))
    # EvoSearch first: it stores the states to fork from, and the others reuse its founders.
    default = [
        "evosearch:16",
        "refine:8",
        "refine:16",
        *(f"best-of-n:{n}" for n in (8, 16, 32, 64)),
    ]
    add("--searches", nargs="+", metavar="METHOD:BUDGET", default=default)
    options, runtime = parser.parse_args(), Runtime()
    prompts, sound_of, judges = set_up(options.model, runtime)
    options.out.touch()
    rows = map(json.loads, options.out.read_text(encoding="utf-8").splitlines())
    done = {(row["prompt"], row["seed"], row["search"]) for row in rows}
    for repeat, (index, prompt) in product(range(*options.seeds), enumerate(prompts)):
        seed = repeat * len(prompts) + index
        renderer = Renderer(sound_of(prompt), runtime)
        for name in (name for name in options.searches if (prompt, seed, name) not in done):
            method, budget = name.split(":")
            plan = Plan(method, int(budget), seed, matched=options.model not in CLOSED_FORMS)
            row = {"prompt": prompt, "seed": seed, "search": name, **run(renderer, judges, plan)}
            with options.out.open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")


if __name__ == "__main__":
    main()
