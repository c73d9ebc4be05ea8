"""Time and memory of a guided step, a decode, each reward and a search, at full size.

EzAudio and CLAP get untrained weights, which cost the same as trained ones.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import ClapConfig, ClapModel

from score_audio import mini, settings
from score_audio.audio.clip import Clip
from score_audio.diffusion.solvers import Meter
from score_audio.diffusion.source import Sound
from score_audio.ezaudio.model import EzAudio, load_ezaudio
from score_audio.ezaudio.transformer import Sizes, multiply
from score_audio.rewards.aesthetics import Aesthetics
from score_audio.rewards.aqa import Aqa
from score_audio.rewards.clap import Clap
from score_audio.rewards.composite import composite, single, standardize
from score_audio.rewards.judge import Judge
from score_audio.runtime.devices import Runtime
from score_audio.search.driver import search
from score_audio.search.rendering import Renderer
from score_audio.settings import Plan, Sampling

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.checkpoints import make_checkpoint
from support.toys import with_texts

if TYPE_CHECKING:
    from original import Original

PROMPT, PROMPT_TOKENS = "a dog barking", 12


@dataclass
class Job:
    run: Callable[[], object]
    count: int = 1  # of steps or takes in one run
    flops: float = 0  # of each, in matrix products and convolutions
    seconds: list[float] = field(default_factory=list)

    def time(self, device: torch.device) -> None:
        start = time.perf_counter()
        self.run()
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        self.seconds.append((time.perf_counter() - start) / self.count)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def peak_bytes(job: Job, device: torch.device) -> int:
    """What CUDA's allocator held at most, or else the whole process, weights included."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
        job.run()
        return torch.cuda.max_memory_reserved(device)
    process, finished, samples = psutil.Process(), threading.Event(), [0]

    def watch() -> None:
        while not finished.wait(0.005):
            samples.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    job.run()
    finished.set()
    return max(samples)


def untrained_clap(folder: Path, runtime: Runtime) -> Clap:
    """transformers' default sizes are those of laion/clap-htsat-unfused."""
    ClapModel(ClapConfig()).save_pretrained(folder)
    for file in mini.CLAP.glob("tokenizer*"):
        shutil.copy(file, folder)
    return Clap(folder, runtime)


def step_flops(sizes: Sizes, frames: int) -> float:
    width, blocks = sizes.width, 2 * sizes.depth + 1
    both_branches = 4 * width**2 + 3 * width * sizes.hidden + 2 * frames * width
    prompted_branch = width**2 + (1 + sizes.heads) * PROMPT_TOKENS * width
    per_frame = blocks * (2 * both_branches + prompted_branch) + 2 * sizes.depth * 2 * width**2
    return 2 * frames * per_frame


def matrix_job(device: torch.device, dtype: torch.dtype) -> Job:
    side, count = (2048, 20) if device.type == "cpu" else (8192, 50)
    a, b = torch.randn(2, 1, side, side, device=device, dtype=dtype)

    def run() -> None:
        for _ in range(count):
            multiply(a, b[0])

    return Job(run, count, 2 * side**3)


def our_jobs(model: EzAudio, sound: Sound, judges: list[Judge], takes: int) -> dict[str, Job]:
    runtime, source, steps = model.runtime, sound.source, range(min(sound.steps, 10))
    flops = step_flops(model.transformer.module.sizes, source.shape[1])
    x = torch.randn(min(takes, runtime.batch_size(source.working_bytes.advance)), *source.shape)
    latents = x[: runtime.batch_size(source.working_bytes.decode)]
    with FlopCounterMode(display=False) as counter:
        clip = Clip(source.decode(x[:1])[0], source.sample_rate)
    reward = composite(*(standardize(single(judge)) for judge in judges[:2]), 0.5)

    def scoring(judge: Judge) -> Job:
        return Job(lambda: list(judge.score([clip] * takes, [PROMPT] * takes)), takes)

    def advance() -> None:
        source.advance(x, steps, lambda _: torch.randn_like(x), Meter())

    return {
        "guided step": Job(advance, len(x) * len(steps), flops),
        "decode": Job(lambda: source.decode(latents), len(latents), counter.get_total_flops()),
        **{judge.title: scoring(judge) for judge in judges},
        "search": Job(lambda: search(Renderer(sound, runtime), reward, Plan("best-of-n", takes))),
    }


def their_jobs(original: "Original", judges: list[Judge], takes: int, steps: int) -> dict[str, Job]:
    def best_of_n() -> None:
        for _ in range(takes):
            clip = Clip(original.decode(original.sample(steps))[0], 24_000)
            for judge in judges[:2]:
                list(judge.score([clip], [PROMPT]))

    few = min(steps, 10)
    return {
        "guided step": Job(lambda: original.sample(few), few),
        "decode": Job(lambda: original.decode(torch.randn(1, 128, 500))),
        "search": Job(best_of_n),
    }


def measure(size: str, folder: Path, runtime: Runtime, options: argparse.Namespace) -> None:
    device = runtime.device
    takes = options.takes or (2 if device.type == "cpu" else 16)
    steps = options.steps or (2 if device.type == "cpu" else 100)
    model = load_ezaudio(make_checkpoint(size, folder), runtime, options.precision, options.compile)
    transformer = model.transformer.module
    texts = [torch.randn(1, n, transformer.sizes.text_width) for n in (PROMPT_TOKENS, 1)]
    sound = with_texts(model, texts, Sampling(steps=steps), PROMPT).sound
    judges = [untrained_clap(folder / "clap", runtime), Aesthetics(runtime)]
    judges += [Aqa(options.aqa, runtime)] if options.aqa else []

    ours, theirs = our_jobs(model, sound, judges, takes), {}
    peaks = {name: peak_bytes(job, device) for name, job in ours.items()}  # also warms up
    if options.authors:
        from original import Original  # it needs the authors' own dependencies

        original = Original(options.authors, size, folder, [text.to(device) for text in texts])
        original.decode(original.sample(1))
        theirs = their_jobs(original, judges, takes, steps)
    matrix = {dtype: matrix_job(device, dtype) for dtype in (transformer.dtype, torch.float32)}
    for name, job in ours.items():
        for _ in range(1 if name == "search" else options.repeats):
            # In turns, so that a machine whose speed drifts treats all alike.
            for contender in filter(None, [*matrix.values(), job, theirs.get(name)]):
                contender.time(device)

    rates = {dtype: job.flops / job.median for dtype, job in matrix.items()}
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(
        f"\n{size.upper()}, 10 s, {model.precision}{', compiled' * options.compile}, on {hardware} "
        f"with {torch.get_num_threads()} threads and torch {torch.__version__}. Matrix rate "
        f"{rates[transformer.dtype] / 1e9:,.0f} GFLOP/s. The search is Best-of-{takes} with "
        f"{steps} steps; other rows are per take.\n\n"
        "| | seconds | of the matrix rate | peak GB | the authors' code | speed-up |\n"
        "|---|---|---|---|---|---|"
    )
    for name, job in ours.items():
        rate = rates[transformer.dtype if name == "guided step" else torch.float32]
        cells = [
            name,
            f"{job.median:.3g}",
            f"{job.flops / job.median / rate:.0%}" * bool(job.flops),
        ]
        cells += [f"{peaks[name] / 1e9:.1f}", "", ""]
        if other := theirs.get(name):
            ratios = (b / a for a, b in zip(job.seconds, other.seconds, strict=True))
            cells[-2:] = f"{other.median:.3g}", f"{statistics.median(ratios):.2f}×"
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sizes", nargs="+", choices=["l", "xl"], default=["l", "xl"])
    add("--device", help="(default: a GPU if any)")
    add("--precision", choices=settings.PRECISIONS, default="auto")
    add("--compile", action="store_true")
    add("--authors", type=Path, help="a checkout of haidog-yaqub/EzAudio, to compare with")
    add("--aqa", nargs="?", const=settings.AQA_MODEL, help="time AQA too, on its real weights")
    add("--takes", type=int, help="of the search (default: 16, or 2 on a CPU)")
    add("--steps", type=int, help="of the search (default: 100, or 2 on a CPU)")
    add("--repeats", type=int, default=5, help="of each row but the search")
    options = parser.parse_args()
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            measure(size, Path(folder), Runtime(options.device), options)


if __name__ == "__main__":
    main()
