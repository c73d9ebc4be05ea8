"""Every search of the table for one prompt, sharing their takes through a store of their own."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

from ..audio.clip import Spliced
from ..diffusion.source import Sound
from ..errors import AllRejected
from ..export.record import take_record
from ..export.writer import file_content
from ..rewards.composite import Reward, Term
from ..rewards.jury import JUDGING
from ..runtime.devices import Runtime
from ..runtime.files import write_replacing
from ..search.driver import search
from ..search.pool import Pool
from ..search.rendering import Renderer
from ..settings import MAX_CLIPS, Delivery, Plan
from ..takes.take import TakeId, founders
from . import paper
from .folder import Record, RunFolder

AXES = ("clap", "pq", "cu", "ce")
SWEPT = tuple(row for row in paper.ROWS if row.scheme == "score" and row.alpha == 0.5)
_DELIVERY = Delivery("wav24", sample_rate=None)


class Trial(NamedTuple):
    row: paper.Row
    budget: int

    @property
    def key(self) -> str:
        return f"{self.row.name} @{self.budget}"


@dataclass(frozen=True)
class Design:
    """What is run for each prompt."""

    plan: Plan
    seeds: int
    sweep: tuple[int, ...] = ()  # further budgets, for the rows of Figure 3
    refine: bool = False  # one more row than the paper has

    @property
    def table(self) -> list[Trial]:
        return [Trial(row, self.plan.budget) for row in (*paper.ROWS, *self._extra_rows)]

    @property
    def swept_rows(self) -> list[paper.Row]:
        return [*SWEPT, *self._extra_rows]

    @property
    def _extra_rows(self) -> list[paper.Row]:
        return [paper.REFINE_ROW] if self.refine else []

    def swept(self, row: paper.Row) -> list[Trial]:
        return [Trial(row, budget) for budget in sorted({*self.sweep, self.plan.budget})]

    @property
    def trials(self) -> list[Trial]:
        swept = (trial for row in self.swept_rows for trial in self.swept(row))
        return list(dict.fromkeys([*self.table, *swept]))


def seed_of(repeat: int, index: int) -> int:
    """Prompts must not share their noise, or the set would be less varied than it should."""
    return repeat * MAX_CLIPS + index


def run_prompt(
    index: int,
    sound: Sound,
    design: Design,
    clap: Reward,
    pq: Reward,
    run: RunFolder,
    runtime: Runtime,
) -> Record:
    """`clap` and `pq` are standardized. Winners' audio is written on the way."""
    seeds = []
    for repeat in range(design.seeds):
        plan = replace(design.plan, seed=seed_of(repeat, index))
        seeds.append(_run_seed(Renderer(sound, runtime), plan, design, clap, pq, run))
    return {"prompt": sound.recipe.prompt, "judging": JUDGING, "seeds": seeds}


def _run_seed(
    renderer: Renderer, plan: Plan, design: Design, clap: Reward, pq: Reward, run: RunFolder
) -> dict[str, Any]:
    judges = [*clap.judges, *pq.judges]
    every_axis = Reward(tuple(Term(j, axis) for axis in AXES for j in judges if axis in j.axes))

    def scores_of(takes: list[TakeId]) -> list[dict[str, float]]:
        pool = Pool(renderer, every_axis, plan)
        pool.add(takes)
        return [take.scores for take in pool.ranked() if not take.rejection]

    winners: dict[str, dict[str, Any]] = {}
    files: dict[TakeId, str] = {}
    # EvoSearch first: it stores the states to fork from, and Best-of-N reuses its founders.
    for trial in sorted(design.trials, key=lambda trial: trial.row.method != "evosearch"):
        method_plan = replace(plan, method=trial.row.method, budget=trial.budget)
        try:
            takes = search(renderer, trial.row.reward(clap, pq), method_plan)
        except AllRejected:
            winners[trial.key] = {"file": None}
            continue
        best = cast(TakeId, takes.best.id)
        if best not in files:
            files[best] = f"audio/{plan.seed:07}-{len(files)}.wav"
            audio, record = Spliced(takes.audio(takes.best)), take_record(takes, takes.best)
            content = file_content(audio, record, run.root, _DELIVERY)
            write_replacing(run.root / files[best], content)
        (scores,) = scores_of([best])
        assert takes.search
        winners[trial.key] = {
            "file": files[best],
            "take": str(best),
            "nfe": takes.search.nfe,
            **scores,
        }

    any_found = winners[Trial(SWEPT[0], plan.budget).key]["file"]
    plain = scores_of(founders(plan.seed, plan.budget)) if any_found else []
    return {
        "seed": plan.seed,
        "winners": winners,
        "plain": {axis: [scores[axis] for scores in plain] for axis in ("clap", "pq")},
        "nfe_done": renderer.denoiser_calls,
    }
