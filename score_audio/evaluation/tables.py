"""The results as CSV and Markdown, beside the paper's."""

import math
from collections.abc import Iterable, Iterator, Sequence

from ..runtime.sheets import as_csv, as_text_cell
from . import paper
from .experiment import AXES, SWEPT, Design, Trial
from .folder import RunFolder
from .results import Estimate, Results

NOT_COMPUTED = "not computed"
_DIGITS = {"clap": 3}


def _gain(value: float, naive: float) -> float:
    return 100 * (value - naive) / abs(naive) if naive else math.nan


def _comparison(
    results: Results, trial: Trial, metric: str
) -> tuple[Estimate | None, float, float, float]:
    """Ours and its gain over naive in percent, then the paper's and its gain."""
    naive = results.design.table[0]
    ours, baseline = (results.over_seeds(t, metric) for t in (trial, naive))
    reported = (dict(zip(paper.METRICS, t.row.reported, strict=False)) for t in (trial, naive))
    theirs, their_baseline = (row.get(metric, math.nan) for row in reported)
    gain = _gain(ours.value, baseline.value) if ours and baseline else math.nan
    return ours, gain, theirs, _gain(theirs, their_baseline)


def _calls(results: Results, trial: Trial) -> str:
    calls = results.over_seeds(trial, "nfe")
    return f"{calls.value:.0f}" if calls else NOT_COMPUTED


def table_csv(results: Results) -> bytes:
    def number(value: float, digits: int) -> str:
        return NOT_COMPUTED if math.isnan(value) else f"{value:.{digits}f}"

    suffixes = ("", "_sd", "_gain_percent", "_paper", "_paper_gain_percent")
    rows = [["row", "nfe", *(metric + suffix for metric in paper.METRICS for suffix in suffixes)]]
    for trial in results.design.table:
        rows.append([trial.row.name, _calls(results, trial)])
        for metric in paper.METRICS:
            ours, gain, theirs, their_gain = _comparison(results, trial, metric)
            rows[-1] += [number(value, 4) for value in ours or (math.nan, math.nan)]
            rows[-1] += [number(gain, 2), number(theirs, 2), number(their_gain, 2)]
    return as_csv(rows, "utf-8")


def winners_csv(run: RunFolder, design: Design) -> bytes:
    def rows() -> Iterator[list[object]]:
        yield ["caption", "seed", "row", "takes", "file", *AXES]
        for record in run.records():
            for seed in record["seeds"]:
                for trial in design.trials:
                    winner = seed["winners"][trial.key]
                    scores = [f"{winner[axis]:.4f}" if winner["file"] else "" for axis in AXES]
                    named = [as_text_cell(record["prompt"]), seed["seed"], trial.row.name]
                    yield [*named, trial.budget, winner["file"] or "rejected", *scores]

    return as_csv(rows())


def _markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _plus_minus(estimate: Estimate | None, metric: str, sign: str = "") -> str:
    if estimate is None:
        return NOT_COMPUTED
    digits = _DIGITS.get(metric, 2)
    spread = "" if math.isnan(estimate.spread) else f" ± {estimate.spread:.{digits}f}"
    return f"{estimate.value:{sign}.{digits}f}{spread}"


def _contrasts(design: Design) -> Iterator[tuple[Trial, Trial]]:
    """The comparisons behind the paper's claims."""
    naive, clap, pq, by_rank, score, evo_rank, evo, evo_quality, evo_prompt, *ours = design.table
    yield from [(clap, naive), (pq, naive), (score, naive), (score, by_rank), (evo, evo_rank)]
    yield from [(evo_prompt, evo_quality), (evo, score)]
    yield from ((row, theirs) for row in ours for theirs in (score, evo))
    if len(design.swept(SWEPT[0])) > 1:
        yield from ((design.swept(row)[-1], design.swept(row)[0]) for row in design.swept_rows)


def table_markdown(results: Results, description: str) -> bytes:
    design = results.design
    headings = ["FD ↓", "IS ↑", "CLAP ↑", "AQA % ↑", "PQ ↑", "CU ↑", "CE ↑"]
    ours, gains, theirs = [], [], []
    for trial in design.table:
        cells = [(metric, *_comparison(results, trial, metric)) for metric in paper.METRICS]
        name = trial.row.name
        ours.append([name, _calls(results, trial), *(_plus_minus(c[1], c[0]) for c in cells)])
        if trial.row.reported:
            theirs.append([name, *(f"{c[3]:.2f}" for c in cells)])
            gains.append([name, *(f"{_percent(c[2])} ({_percent(c[4])})" for c in cells)])
        else:
            gains.append([name, *(_percent(c[2]) for c in cells)])

    def name_of(trial: Trial, other: Trial) -> str:
        return (
            trial.row.name
            if trial.budget == other.budget
            else f"{trial.row.name} at {trial.budget}"
        )

    differences = [
        [
            name_of(a, b),
            name_of(b, a),
            *(_plus_minus(results.difference(a, b, m), m, "+") for m in AXES),
        ]
        for a, b in _contrasts(design)
    ]
    rejected = f" {results.rejected} searches had every take rejected and are left out."
    sections = [
        "# Results",
        description + (rejected if results.rejected else ""),
        f"Mean ± standard deviation over {design.seeds} seeds. NFE is denoiser calls per prompt.",
        _markdown(["", "NFE", *headings], ours),
        "## Gain over naive, with the paper's in brackets",
        _markdown(["", *headings], gains[1:]),
        "## Paired differences",
        "The first minus the second, ± the standard error over prompts.",
        _markdown(["first", "second", *(axis.upper() for axis in AXES)], differences),
        "## The paper's Table 1",
        "EzAudio on the AudioCaps test set.",
        _markdown(["", *headings], theirs),
        "## Cost",
        saving(results),
    ]
    return ("\n\n".join(sections) + "\n").encode()


def _percent(gain: float) -> str:
    return NOT_COMPUTED if math.isnan(gain) else f"{gain:+.1f}%"


def saving(results: Results) -> str:
    done, separately = results.nfe_done, results.nfe_separately
    return (
        f"The searches shared their takes: {done:,} denoiser calls instead of {separately:,}, "
        f"a saving of {1 - done / max(separately, done):.0%}."
    )
