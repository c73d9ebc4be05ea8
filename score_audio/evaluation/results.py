"""A finished run's numbers, gathered from its records."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .experiment import AXES, Design, Trial
from .folder import RunFolder, winning_files
from .metrics import Metrics

Values = NDArray[np.float64]


class Estimate(NamedTuple):
    value: float
    spread: float  # NaN when there is only one sample


@dataclass
class Results:
    design: Design
    per_clip: dict[str, dict[Trial, Values]]  # by metric: (prompts, seeds), NaN where rejected
    per_set: dict[str, dict[Trial, Values]]  # FD and IS: (seeds,)
    plain: dict[str, list[float]]  # CLAP and PQ of the takes before any choice
    nfe_done: int

    def over_seeds(self, trial: Trial, metric: str) -> Estimate | None:
        """The mean and standard deviation of the seeds' results, or None if not computed."""
        if metric in self.per_set:
            seeds = np.ma.masked_invalid(self.per_set[metric][trial])
        elif metric in self.per_clip:
            seeds = np.ma.masked_invalid(self.per_clip[metric][trial]).mean(0)
        else:
            return None
        return _estimate(seeds.compressed())

    def difference(self, first: Trial, second: Trial, metric: str) -> Estimate | None:
        """First minus second on the same prompts and seeds, ± the standard error over prompts."""
        paired = np.ma.masked_invalid(self.per_clip[metric][first] - self.per_clip[metric][second])
        prompts = paired.mean(1).compressed()
        found = _estimate(prompts)
        return found and Estimate(found.value, found.spread / math.sqrt(len(prompts)))

    @property
    def nfe_separately(self) -> int:
        return int(sum(np.nansum(calls) for calls in self.per_clip["nfe"].values()))

    @property
    def rejected(self) -> int:
        return int(sum(np.isnan(calls).sum() for calls in self.per_clip["nfe"].values()))


def _estimate(samples: Values) -> Estimate | None:
    if len(samples) == 0:
        return None
    return Estimate(
        float(samples.mean()), float(samples.std(ddof=1)) if len(samples) > 1 else math.nan
    )


def gather(run: RunFolder, design: Design, metrics: Metrics) -> Results:
    trials, shape = design.trials, (run.prompts, design.seeds)
    names = [*AXES, "nfe", *(metrics.names & {"aqa"})]
    per_clip = {name: {trial: np.full(shape, np.nan) for trial in trials} for name in names}
    results = Results(design, per_clip, {}, {"clap": [], "pq": []}, 0)
    for index, record in enumerate(run.records()):
        answers = metrics.of_prompt("aqa", index, winning_files(record)) if "aqa" in names else {}
        for repeat, seed in enumerate(record["seeds"]):
            results.nfe_done += seed["nfe_done"]
            for axis, scores in seed["plain"].items():
                results.plain[axis] += scores
            for trial in trials:
                if (winner := seed["winners"][trial.key])["file"]:
                    values = winner | {"aqa": answers.get(winner["file"])}
                    for name in names:
                        per_clip[name][trial][index, repeat] = values[name]
    for name in metrics.names & {"fd", "is"}:
        results.per_set[name] = {trial: np.full(design.seeds, np.nan) for trial in design.table}
    for trial in design.table if results.per_set else ():
        for repeat, outputs in enumerate(_network_outputs(run, trial, design.seeds, metrics)):
            for name, value in metrics.of_set(np.array(outputs)).items():
                results.per_set[name][trial][repeat] = value
    return results


def _network_outputs(
    run: RunFolder, trial: Trial, seeds: int, metrics: Metrics
) -> list[list[Values]]:
    """One row of the table at a time, so that memory does not hold them all."""
    by_seed: list[list[Values]] = [[] for _ in range(seeds)]
    for index, record in enumerate(run.records()):
        outputs = metrics.of_prompt("cnn14", index, winning_files(record))
        for collected, seed in zip(by_seed, record["seeds"], strict=True):
            if file := seed["winners"][trial.key]["file"]:
                collected.append(outputs[file].astype(np.float64))
    return by_seed
