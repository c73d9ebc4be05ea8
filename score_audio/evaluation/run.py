"""An evaluation from start to finish: generate, measure, report. Each stage can be resumed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..diffusion.source import Sound
from ..rewards.composite import Reward, Statistics, Term, loudness_name
from ..rewards.jury import JUDGING
from ..runtime.devices import Runtime
from ..runtime.files import write_replacing
from ..runtime.keys import digest
from ..runtime.processes import Processes
from . import figures, tables
from .experiment import SWEPT, Design, run_prompt
from .folder import RunFolder
from .metrics import Metrics
from .results import Results, gather


@dataclass(frozen=True)
class Models:
    describe: Callable[[str], Sound]
    clap: Reward  # both standardized
    pq: Reward
    generator: dict[str, Any]  # what identifies it and its settings, as JSON

    @property
    def terms(self) -> tuple[Term, ...]:
        return *self.clap.terms, *self.pq.terms

    @property
    def statistics(self) -> dict[str, Statistics]:
        """Of the rewards that do not measure their own on each search."""
        return {t.axis: t.statistics for t in self.terms if isinstance(t.statistics, Statistics)}


def generate(
    prompts: Sequence[str],
    models: Models,
    design: Design,
    run: RunFolder,
    processes: Processes,
    runtime: Runtime,
) -> None:
    for prompt in prompts:
        models.clap.check(prompt, design.plan.matched)
    settings = {
        "captions": f"{len(prompts)} ({digest(list(prompts))})",
        **models.generator,
        **{term.axis: term.judge.fingerprint for term in models.terms},
        "statistics": {axis: [s.mean, s.std] for axis, s in models.statistics.items()},
        "loudness": loudness_name(design.plan.matched),
        "takes": design.plan.budget,
        "seeds": design.seeds,
        "sweep": sorted(set(design.sweep) - {design.plan.budget}),
        **({"refine": True} if design.refine else {}),
    }
    processes.agree(lambda: run.begin(settings))
    if not processes.leads:
        run.begin(settings)  # another machine may hold other weights under the same name
    mine = processes.share(run.unfinished)
    for done, index in enumerate(mine):
        runtime.progress("Prompts", done, len(mine))
        sound = models.describe(prompts[index])
        run.save(index, run_prompt(index, sound, design, models.clap, models.pq, run, runtime))
        runtime.progress("Prompts", done + 1, len(mine))


def report(
    run: RunFolder,
    design: Design,
    metrics: Metrics,
    statistics: dict[str, Statistics],
    subject: str,
    description: str,
) -> Results:
    """`subject` titles the figures, and `description` opens the table."""
    results = gather(run, design, metrics)
    if design.plan.matched or not statistics:  # the paper's own judging never changes
        earlier = sum(record.get("judging") != JUDGING for record in run.records())
        if 0 < earlier < run.prompts:
            description += f" {earlier} of the prompts were judged by an earlier release's rules."
    files = {
        "table.csv": tables.table_csv(results),
        "table.md": tables.table_markdown(results, description),
        "winners.csv": tables.winners_csv(run, design),
        "alpha.png": figures.trade_off(results, subject),
    }
    if results.plain["clap"]:
        files["figure2.png"] = figures.distributions(results.plain, statistics, subject)
    if len(design.swept(SWEPT[0])) > 1:
        files["figure3.png"] = figures.scaling(results, subject)
    for name, content in files.items():
        write_replacing(run.root / name, content)
    return results
