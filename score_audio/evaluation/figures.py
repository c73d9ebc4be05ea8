"""The paper's Figures 2 and 3, and the trade-off along α, as PNG bytes."""

import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..rewards.composite import Statistics
from .experiment import Trial

if TYPE_CHECKING:
    from .results import Results

METHOD_COLOURS = {
    "naive": "#777777",
    "best-of-n": "#0072b2",
    "evosearch": "#d55e00",
    "refine": "#009e73",
}
_MARKERS = {"none": "X", "clap": ">", "pq": "^", "rank": "s", "score": "o"}


def _figure(title: str, columns: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(9, 3.6 if columns > 1 else 4.6), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = list(figure.subplots(1, columns, squeeze=False)[0])
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def distributions(
    scores: Mapping[str, Sequence[float]], statistics: Mapping[str, Statistics], subject: str
) -> bytes:
    """Figure 2. An axis without statistics is standardized by its own."""
    figure, (raw, standardized) = _figure(f"Reward distributions: {subject}", 2)
    for axis, scale, colour in [("clap", 1, "#0072b2"), ("pq", 0.1, "#e69f00")]:
        values = np.array(scores[axis])
        given = statistics.get(axis) or Statistics(values.mean(), values.std() or 1)
        style: dict[str, Any] = {"bins": 30, "density": True, "alpha": 0.6, "color": colour}
        raw.hist(scale * values, label=axis.upper() + (" × 0.1" if scale != 1 else ""), **style)
        standardized.hist((values - given.mean) / given.std, label=axis.upper(), **style)
    raw.set(xlabel="raw score", ylabel="density")
    standardized.set(xlabel="standardized score")
    for panel in (raw, standardized):
        panel.legend(frameon=False)
    return _png(figure)


def _points(results: "Results", trials: Sequence[Trial], metric: str) -> np.ndarray:
    """The means and the deviations over seeds, as two rows."""
    return np.array([results.over_seeds(trial, metric) or (np.nan, np.nan) for trial in trials]).T


def scaling(results: "Results", subject: str) -> bytes:
    """Figure 3."""
    figure, panels = _figure(f"Reward against compute, ± one deviation over seeds: {subject}", 2)
    lines = {"Naive": results.design.table[:1]} | {
        row.name: results.design.swept(row) for row in results.design.swept_rows
    }
    for panel, metric in zip(panels, ("clap", "pq"), strict=True):
        for name, trials in lines.items():
            calls, (mean, spread) = (
                _points(results, trials, "nfe")[0],
                _points(results, trials, metric),
            )
            colour = METHOD_COLOURS[trials[0].row.method]
            panel.errorbar(calls, mean, spread, marker="o", capsize=3, color=colour, label=name)
        panel.set(xlabel="denoiser calls per prompt", ylabel=metric.upper())
    panels[1].legend(frameon=False)
    return _png(figure)


def trade_off(results: "Results", subject: str) -> bytes:
    figure, (panel,) = _figure(f"What α trades, ± one deviation over seeds: {subject}", 1)
    table = results.design.table
    steered = [t for t in table if (t.row.method, t.row.scheme) == ("evosearch", "score")]
    steered.sort(key=lambda trial: trial.row.alpha)
    path = (_points(results, steered, metric)[0] for metric in ("clap", "pq"))
    panel.plot(*path, color=METHOD_COLOURS["evosearch"], linestyle=":")
    for trial in table:
        (x, x_spread), (y, y_spread) = (_points(results, [trial], m)[:, 0] for m in ("clap", "pq"))
        colour = METHOD_COLOURS[trial.row.method]
        panel.errorbar(x, y, y_spread, x_spread, color=colour, alpha=0.25)
        label = trial.row.name.removesuffix(" 0.5") if trial.row.alpha == 0.5 else None
        panel.plot(x, y, _MARKERS[trial.row.scheme], color=colour, markersize=8, label=label)
        if trial in steered:
            panel.annotate(
                f"α {trial.row.alpha}", (x, y), (7, 5), textcoords="offset points", color=colour
            )
    panel.set(xlabel="CLAP", ylabel="PQ")
    figure.legend(frameon=False, loc="outside right center")
    return _png(figure)
