"""Time and memory of a guided step, a decode, each reward and quick searches, at full size.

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
from functools import partial
from itertools import product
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
from score_audio.search.methods import most_finalists
from score_audio.search.rendering import Renderer
from score_audio.settings import METHODS, QUICK, Plan, Sampling
from score_audio.takes.ranking import Ranking

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.checkpoints import make_checkpoint
from support.toys import with_texts

if TYPE_CHECKING:
    from original import Original

PROMPT, PROMPT_TOKENS = "a dog barking", 12
STEP, DECODE = "guided step", "decode"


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
    """Times it once. The peak is that of CUDA's allocator, or else of the whole process."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
        job.time(device)
        return torch.cuda.max_memory_reserved(device)
    process, finished, samples = psutil.Process(), threading.Event(), [0]

    def watch() -> None:
        while not finished.wait(0.005):
            samples.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    job.time(device)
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
    runtime, source, steps = model.runtime, sound.source, range(sound.steps)
    flops = step_flops(model.transformer.module.sizes, source.shape[1])
    x = torch.randn(min(takes, runtime.batch_size(source.working_bytes.advance)), *source.shape)
    latents = x[: runtime.batch_size(source.working_bytes.decode)]
    with FlopCounterMode(display=False) as counter:
        clip = Clip(source.decode(x[:1])[0], source.sample_rate)

    def scoring(judge: Judge) -> Job:
        return Job(lambda: list(judge.score([clip] * len(x), [PROMPT] * len(x))), len(x))

    def advance() -> None:
        source.advance(x, steps, lambda _: torch.randn_like(x), Meter())

    return {
        STEP: Job(advance, len(x) * len(steps), flops),
        DECODE: Job(lambda: source.decode(latents), len(latents), counter.get_total_flops()),
        **{judge.title: scoring(judge) for judge in judges},
    }


def their_jobs(original: "Original", steps: int) -> dict[str, Job]:
    return {
        STEP: Job(lambda: original.sample(steps), steps),
        DECODE: Job(lambda: original.decode(torch.randn(1, 128, 500))),
    }


def price(jobs: dict[str, Job], judges: list[Judge], calls: int, judged: int) -> float:
    judging = jobs[DECODE].median + sum(jobs[judge.title].median for judge in judges)
    return calls * jobs[STEP].median / 2 + judged * judging


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def measure(size: str, folder: Path, runtime: Runtime, options: argparse.Namespace) -> None:
    device = runtime.device
    takes, steps, timed_steps = (5, 8, 1) if device.type == "cpu" else (Plan.budget, 100, 5)
    takes, steps = options.takes or takes, options.steps or steps
    model = load_ezaudio(make_checkpoint(size, folder), runtime, options.precision, options.compile)
    transformer = model.transformer.module
    texts = [torch.randn(1, n, transformer.sizes.text_width) for n in (PROMPT_TOKENS, 1)]
    judges = [untrained_clap(folder / "clap", runtime), Aesthetics(runtime)]
    aqa = [Aqa(options.aqa, runtime)] if options.aqa else []

    brief = with_texts(model, texts, Sampling(steps=timed_steps), PROMPT).sound
    ours, theirs = our_jobs(model, brief, [*judges, *aqa], takes), {}
    peaks = {name: peak_bytes(job, device) for name, job in ours.items()}
    for job in ours.values():
        job.seconds.clear()  # that was its warm-up

    quick = with_texts(model, texts, Sampling(steps=steps, schedule=QUICK), PROMPT).sound
    reward = composite(*(standardize(single(judge)) for judge in judges), 0.5)
    searches = []
    for plan in (Plan(method, takes) for method in options.methods):
        found: list[Ranking] = []
        job = Job(partial(search, Renderer(quick, runtime), reward, plan, (), found.append))
        searches.append((plan, job, peak_bytes(job, device), found[-1]))

    if options.authors:  # last, so that their weights count in no peak
        from original import Original  # it needs the authors' own dependencies

        original = Original(options.authors, size, folder, [text.to(device) for text in texts])
        original.decode(original.sample(1))
        theirs = their_jobs(original, timed_steps)
    matrix = {dtype: matrix_job(device, dtype) for dtype in (transformer.dtype, torch.float32)}
    for (name, job), _ in product(ours.items(), range(options.repeats)):
        # In turns, so that a machine whose speed drifts treats all alike.
        for contender in filter(None, [*matrix.values(), job, theirs.get(name)]):
            contender.time(device)

    rates = {dtype: job.flops / job.median for dtype, job in matrix.items()}
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(
        f"\n{size.upper()}, 10 s, {model.precision}{', compiled' * options.compile}, on {hardware} "
        f"with {torch.get_num_threads()} threads and torch {torch.__version__}. Matrix rate "
        f"{rates[transformer.dtype] / 1e9:,.0f} GFLOP/s.\n"
    )
    print_row("per take", "seconds", "of the matrix rate", "peak GB", "the authors'", "speed-up")
    print_row(*["---"] * 6)
    for name, job in ours.items():
        rate = rates[transformer.dtype if name == STEP else torch.float32]
        share, compared = f"{job.flops / job.median / rate:.0%}" * bool(job.flops), ["", ""]
        if other := theirs.get(name):
            ratios = (b / a for a, b in zip(job.seconds, other.seconds, strict=True))
            compared = [f"{other.median:.3g}", f"{statistics.median(ratios):.2f}×"]
        print_row(name, f"{job.median:.3g}", share, f"{peaks[name] / 1e9:.1f}", *compared)

    print(f"\nQuick searches at {steps} steps. The authors' loop is priced for {takes} takes.\n")
    print_row("search", "seconds", "priced", "peak GB", "the authors'", "speed-up")
    print_row(*["---"] * 6)
    loop = price(ours | theirs, judges, 2 * steps * takes, takes)
    for plan, job, peak, made in searches:
        judged = len(made.ranked) + (plan.method == "refine") * most_finalists(plan)
        priced = price(ours, judges, made.search.nfe, judged)
        cells = f"{job.median:.1f}", f"{priced:.1f}", f"{peak / 1e9:.1f}"
        compared = [f"{loop:.1f}", f"{loop / job.median:.1f}×"] if theirs else ["", ""]
        print_row(f"{METHODS[plan.method]}, {takes}", *cells, *compared)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sizes", nargs="+", choices=["l", "xl"], default=["l", "xl"])
    add("--device", help="(default: a GPU if any)")
    add("--precision", choices=settings.PRECISIONS, default="auto")
    add("--compile", action="store_true")
    add("--authors", type=Path, help="a checkout of haidog-yaqub/EzAudio, to compare with")
    add("--aqa", nargs="?", const=settings.AQA_MODEL, help="time AQA too, on its real weights")
    add("--methods", nargs="*", choices=METHODS, default=["best-of-n", "refine"])
    add("--takes", type=int, help="of the searches (default: 16, or 5 on a CPU)")
    add("--steps", type=int, help="of the searches (default: 100, or 8 on a CPU)")
    add("--repeats", type=int, default=5, help="of each row but the searches")
    options = parser.parse_args()
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            measure(size, Path(folder), Runtime(options.device), options)


if __name__ == "__main__":
    main()
