"""Compare quick takes with full ones, by both judges and by ear.

Each pair follows one path of noise, so that little but the schedule differs between its takes.
"""

import argparse
import math
import time
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import soundfile
import torch
from scipy.stats import sem
from torch import Tensor

from score_audio import mini
from score_audio.audio.clip import Clip
from score_audio.audio.loudness import as_output
from score_audio.diffusion.noise import keyed_noise
from score_audio.diffusion.solvers import Meter
from score_audio.diffusion.source import Source
from score_audio.ezaudio.model import load_ezaudio
from score_audio.ezaudio.source import describe
from score_audio.models import DEFAULT_MODEL
from score_audio.rewards.aesthetics import Aesthetics
from score_audio.rewards.clap import Clap
from score_audio.rewards.hearing import hear
from score_audio.runtime.devices import Runtime
from score_audio.runtime.store import Store
from score_audio.settings import CLAP_MODELS, FULL, QUICK, Sampling

AXES = ("clap", "pq", "cu", "ce")


def along_path(source: Source, full: Sequence[float], names: Sequence[str], meter: Meter) -> Tensor:
    """A coarse step's noise is that of the full steps within it, weighted by their SNR."""

    def drawn(step: int | str) -> Tensor:
        return torch.stack([keyed_noise(source.shape, f"{name} {step}") for name in names])

    ratios = [level**2 / (1 - level**2) for level in full[:-1]]
    rises = [later - earlier for earlier, later in pairwise(ratios)] + [1]

    def noise(step: int) -> Tensor:
        within = range(*(full.index(level) for level in source.signal[step : step + 2]))
        total = sum(rises[each] for each in within)
        return sum(math.sqrt(rises[each] / total) * drawn(each) for each in within)

    return source.advance(drawn("start"), range(len(source.signal) - 1), noise, meter).clean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default=DEFAULT_MODEL)
    add("--prompts", nargs="+", default=mini.PROMPTS)
    add("--takes", type=int, default=4, help="of each prompt (default: %(default)s)")
    add("--out", type=Path, help="a folder for the pairs, to hear them")
    options, runtime, store = parser.parse_args(), Runtime(), Store()
    model = load_ezaudio(options.model, runtime)
    judges = [Clap(CLAP_MODELS[0], runtime), Aesthetics(runtime)]
    scores: dict[str, list[list[list[float]]]] = {FULL: [], QUICK: []}
    seconds, calls = dict.fromkeys(scores, 0.0), {}
    for number, prompt in enumerate(options.prompts, 1):
        asked = {name: {"steps": Sampling.steps, "schedule": name} for name in scores}
        sounds = {name: describe(model, prompt, asked[name], store=store) for name in scores}
        names = [f"{number:02}-{take + 1}" for take in range(options.takes)]
        sounds[FULL].generator.encoded()  # T5 is not timed
        for schedule, sound in sounds.items():
            source, meter, start = sound.source, Meter(), time.perf_counter()
            latents = along_path(source, sounds[FULL].source.signal, names, meter)
            seconds[schedule] += time.perf_counter() - start
            calls[schedule] = meter.calls
            clips = [Clip(source.decode(row[None])[0], source.sample_rate) for row in latents]
            heard = [hear(clip, matched=True).clip for clip in clips]
            by_judge = [judge.score(heard, [prompt] * len(heard)) for judge in judges]
            rows = [first | second for first, second in zip(*by_judge, strict=True)]
            scores[schedule].append([[row[axis] for axis in AXES] for row in rows])
            for name, clip in zip(names, clips, strict=True) if options.out else ():
                options.out.mkdir(parents=True, exist_ok=True)
                samples = as_output(clip, matched=True).samples.T.numpy()
                soundfile.write(options.out / f"{name} {schedule}.wav", samples, clip.sample_rate)

    full, quick = (np.array(scores[name]) for name in (FULL, QUICK))  # prompts, takes, axes
    spread = partial(np.var, axis=1, ddof=1)
    print("| | full | quick, against it | spread in full | spread, quick |\n|---|---|---|---|---|")
    for column, axis in enumerate(AXES):
        both = full[..., column], quick[..., column]
        change = (both[1] - both[0]).ravel()
        spreads = " | ".join(f"{spread(each).mean() ** 0.5:.3f}" for each in both)
        mean = f"{change.mean():+.3f} ± {sem(change):.3f}"
        print(f"| {axis.upper()} | {both[0].mean():.3f} | {mean} | {spreads} |")
    print(
        f"\n{full[..., 0].size} pairs on {model.name}. {calls[QUICK]} calls against {calls[FULL]}, "
        f"and {seconds[FULL] / seconds[QUICK]:.1f} times as fast."
    )


if __name__ == "__main__":
    main()
