"""Compare the searches in methods.py's files with Best-of-16, and plot reward against cost.

Every winner is measured in one unit: the α 0.5 composite, with each z taken from all the plain
takes of its prompt.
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
from score_audio.search.methods import JUDGING_PRICE
from score_audio.settings import METHODS

BASELINE = "best-of-n:16"
Row = dict[str, Any]


class Results:
    def __init__(self, path: Path) -> None:
        self.searches: dict[str, dict[int, Row]] = defaultdict(dict)
        plain = defaultdict(set)
        for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            self.searches[row["search"]][row["seed"]] = row
            plain[row["prompt"]] |= {(take["clap"], take["pq"]) for take in row["founders"]}
        self.plain = {prompt: np.array(list(takes)) for prompt, takes in plain.items()}

    def reward(self, row: Row, which: str = "winner") -> float:
        plain, scores = self.plain[row["prompt"]], [row[which]["clap"], row[which]["pq"]]
        return float(((scores - plain.mean(0)) / plain.std(0)).mean())

    def gain(self, name: str, measure: Callable[[Row], float]) -> str:
        """Over the baseline on the same prompt and seed, ± the standard error over pairs."""
        ours, baseline = self.searches[name], self.searches[BASELINE]
        gains = [measure(ours[seed]) - measure(baseline[seed]) for seed in ours if seed in baseline]
        return "" if name == BASELINE else f"{np.mean(gains):+.2f} ± {sem(gains):.2f}"

    def mean(self, name: str, measure: Callable[[Row], float]) -> float:
        return float(np.mean([measure(row) for row in self.searches[name].values()]))

    @property
    def names(self) -> list[str]:
        return sorted(self.searches, key=lambda name: (name.split(":")[0], int(name.split(":")[1])))


def time_on_l(row: Row) -> float:
    """In whole takes, each decoded and scored."""
    return (row["calls"] + JUDGING_PRICE * row["judged"]) / (1 + JUDGING_PRICE)


def columns(results: Results, name: str) -> dict[str, str]:
    method, budget = name.split(":")
    cells = {
        "search": f"{METHODS[method]}, {budget}",
        "pairs": str(len(results.searches[name])),
        "calls": f"{results.mean(name, lambda row: row['calls']):.1f}",
        "time": f"{results.mean(name, time_on_l):.1f}",
        "reward": f"{results.mean(name, results.reward):.2f}",
        "gain": results.gain(name, results.reward),
    }
    if "apart" in next(iter(results.searches[name].values())):
        cells["gain, delayed"] = results.gain(name, lambda row: results.reward(row, "delayed"))
        for axis in ("cu", "ce"):
            cells[axis.upper()] = results.gain(name, lambda row, axis=axis: row["winner"][axis])
        apart = [results.mean(n, lambda row: np.mean(row["apart"])) for n in (name, BASELINE)]
        cells["top four apart"] = f"{apart[0] / apart[1]:.2f}"
    return cells


def plot(results: Results, axes: Axes) -> None:
    for method, group in groupby(results.names, lambda name: name.split(":")[0]):
        names, label, colour = list(group), METHODS[method], METHOD_COLOURS.get(method)
        rewards = [list(map(results.reward, results.searches[name].values())) for name in names]
        times = [results.mean(name, time_on_l) for name in names]
        means, errors = list(map(np.mean, rewards)), list(map(sem, rewards))
        axes.errorbar(times, means, errors, color=colour, label=label, marker="o", capsize=3)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="cost, in takes of EzAudio-L", ylabel="the winner's reward")
    axes.grid(alpha=0.25)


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
        figure.axes[0].legend()
        figure.savefig(options.plot, dpi=110)


if __name__ == "__main__":
    main()
