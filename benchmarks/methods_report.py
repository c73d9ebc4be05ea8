"""Compare the searches in methods.py's files with Best-of-N, and plot reward against time.

Every winner is measured on delayed copies that its search did not see, and in one unit: the α 0.5
composite, with each z taken from all the full Best-of-N takes of its prompt.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import sem

from score_audio.evaluation.figures import METHOD_COLOURS
from score_audio.settings import FULL, METHODS

BASELINE = "best-of-n:16:full"
Row = dict[str, Any]


class Results:
    def __init__(self, path: Path) -> None:
        self.searches: dict[str, dict[int, Row]] = defaultdict(dict)
        plain = defaultdict(set)
        for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            self.searches[row["search"]][row["seed"]] = row
            if row["search"].endswith(FULL):
                plain[row["prompt"]] |= {(take["clap"], take["pq"]) for take in row["plain"]}
        self.plain = {prompt: np.array(list(takes)) for prompt, takes in plain.items()}

    def composite(self, row: Row, scores: dict[str, float]) -> float:
        plain = self.plain[row["prompt"]]
        return float((([scores["clap"], scores["pq"]] - plain.mean(0)) / plain.std(0)).mean())

    def reward(self, row: Row) -> float:
        return self.composite(row, row["unseen"])

    def luck(self, row: Row) -> float:
        """What the search's own score of its winner overstates."""
        return self.composite(row, row["top"][0]) - self.reward(row)

    def runners_up(self, row: Row) -> float:
        return float(np.mean([self.composite(row, scores) for scores in row["top"][1:]]))

    def gain(self, name: str, measure: Callable[[Row], float], over: str = BASELINE) -> str:
        """On the same prompt and seed, ± the standard error over pairs."""
        ours, baseline = self.searches[name], self.searches[over]
        gains = [measure(ours[seed]) - measure(baseline[seed]) for seed in ours if seed in baseline]
        return "" if name == over else f"{np.mean(gains):+.2f} ± {sem(gains):.2f}"

    def mean(self, name: str, measure: Callable[[Row], float]) -> float:
        return float(np.mean([measure(row) for row in self.searches[name].values()]))

    def share(self, name: str, measure: Callable[[Row], float]) -> float:
        return self.mean(name, measure) / self.mean(BASELINE, measure)

    @property
    def names(self) -> list[str]:
        return sorted(self.searches, key=lambda name: (title(name), budget(name)))


def title(name: str) -> str:
    method, _, schedule = name.split(":")
    return f"{METHODS[method]}, {schedule}"


def budget(name: str) -> int:
    return int(name.split(":")[1])


def priced_time(row: Row) -> float:
    """In denoiser calls of the full-size model."""
    return row["calls"] + row["judging calls"] * row["judged"]


def columns(results: Results, name: str) -> dict[str, str]:
    cells = {
        "search": f"{title(name)}, {budget(name)}",
        "pairs": str(len(results.searches[name])),
        "calls": f"{results.mean(name, lambda row: row['calls']):.0f}",
        "time": f"{results.share(name, priced_time):.2f}",
        "reward": f"{results.mean(name, results.reward):.2f}",
        "over Best-of-16": results.gain(name, results.reward),
        "over Best-of-64": results.gain(name, results.reward, "best-of-n:64:full"),
    }
    if "apart" in next(iter(results.searches[name].values())):
        cells["luck"] = f"{results.mean(name, results.luck):.2f}"
        for axis in ("cu", "ce"):
            cells[axis.upper()] = results.gain(name, lambda row, axis=axis: row["unseen"][axis])
        cells["runners-up"] = f"{results.mean(name, results.runners_up):.2f}"
        cells["apart"] = f"{results.share(name, lambda row: np.mean(row['apart'])):.2f}"
    return cells


def plot(results: Results, axes: Axes) -> None:
    for label, group in groupby(results.names, title):
        names = list(group)
        method, _, schedule = names[0].split(":")
        rewards = [list(map(results.reward, results.searches[name].values())) for name in names]
        times = [results.share(name, priced_time) for name in names]
        means, errors = list(map(np.mean, rewards)), list(map(sem, rewards))
        style = "o-" if schedule == FULL else "D--"
        colour = METHOD_COLOURS.get(method)
        axes.errorbar(times, means, errors, fmt=style, color=colour, label=label, capsize=3)
        for name, *point in zip(names, times, means, strict=True):
            axes.annotate(str(budget(name)), point, (6, -10), textcoords="offset points", size=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="time, against Best-of-16 in full", ylabel="the winner's reward")
    axes.grid(alpha=0.25)
    axes.legend(fontsize=8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    figure = Figure(figsize=(3.8 * len(options.files), 3.6), layout="constrained")
    for place, path in enumerate(options.files, 1):
        results = Results(path)
        rows = [columns(results, name) for name in results.names]
        lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
        print(f"\n{path.stem}\n", *(f"| {' | '.join(cells)} |" for cells in lines), sep="\n")
        plot(results, figure.add_subplot(1, len(options.files), place, title=path.stem))
    if options.plot:
        figure.savefig(options.plot, dpi=110)


if __name__ == "__main__":
    main()
