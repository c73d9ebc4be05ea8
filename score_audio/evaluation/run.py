"""An evaluation from start to finish: generate, measure, report. Each stage can be resumed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..composite import Reward, Statistics, Term, loudness_name
from ..diffusion import Source
from ..files import write_replacing
from ..picks import digest
from ..runtime import Runtime
from . import figures, tables
from .experiment import JUDGING, SWEPT, Design, run_prompt
from .metrics import Metrics
from .processes import Processes
from .results import Results, gather
from .store import Store


@dataclass(frozen=True)
class Models:
    describe: Callable[[str], Source]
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
    store: Store,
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
    processes.agree(lambda: store.begin(settings))
    if not processes.leads:
        store.begin(settings)  # another machine may hold other weights under the same name
    mine = processes.share(store.unfinished)
    for done, index in enumerate(mine):
        runtime.progress("Prompts", done, len(mine))
        source = models.describe(prompts[index])
        store.save(index, run_prompt(index, source, design, models.clap, models.pq, store, runtime))
        runtime.progress("Prompts", done + 1, len(mine))


def report(
    store: Store,
    design: Design,
    metrics: Metrics,
    statistics: dict[str, Statistics],
    subject: str,
    description: str,
) -> Results:
    """`subject` titles the figures, and `description` opens the table."""
    results = gather(store, design, metrics)
    if design.plan.matched or not statistics:  # the paper's own judging never changes
        earlier = sum(record.get("judging") != JUDGING for record in store.records())
        if 0 < earlier < store.prompts:
            description += f" {earlier} of the prompts were judged by an earlier release's rules."
    files = {
        "table.csv": tables.table_csv(results),
        "table.md": tables.table_markdown(results, description),
        "winners.csv": tables.winners_csv(store, design),
        "alpha.png": figures.trade_off(results, subject),
    }
    if results.plain["clap"]:
        files["figure2.png"] = figures.distributions(results.plain, statistics, subject)
    if len(design.swept(SWEPT[0])) > 1:
        files["figure3.png"] = figures.scaling(results, subject)
    for name, content in files.items():
        write_replacing(store.folder / name, content)
    return results
