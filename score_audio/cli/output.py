"""What the command prints: results on standard output, everything else on standard error."""

import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from ..takes.ranking import Ranking

FORMAT = "score-audio takes"
VERSION = 1

Reached = Mapping[int, Mapping[str, float] | None]  # the levels of the files, by take number


def printable(text: object) -> str:
    """File names and prompts may hold escape codes, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


def note_each(messages: Iterable[str]) -> None:
    for message in messages:
        note(message)


def note_skipped(why: str) -> None:
    note(f"Skipped: {why}")


def takes_as_json(takes: "Ranking", files: Mapping[int, str], reached: Reached) -> dict[str, Any]:
    """`files` are by take number; a take that was not written has none."""
    from ..export.record import describe_search

    rows = [
        {
            "file": files.get(take.number),
            "reward": take.reward,
            "scores": take.scores,
            "rejected": take.rejection,
            "flaws": list(take.flaws),
            **(
                {"take": str(take.id), "number": take.number, "round": take.round}
                | {"reached": reached.get(take.number)}
                if takes.search
                else {"weak_match": take.weak_match}
            ),
        }
        for take in takes.ranked
    ]
    cost = {}
    if takes.search:
        cost = {name: getattr(takes.search, name) for name in ("nfe", "nfe_done", "finished")}
    return {"format": FORMAT, "version": VERSION, **describe_search(takes), **cost, "takes": rows}


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    """The last column is text; the others are numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in headings[:-1]:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column(headings[-1], overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def print_takes(takes: "Ranking", files: Mapping[int, str], reached: Reached) -> None:
    """Of a search, the reworks that were not written are left out."""
    labels = takes.mix.labels
    levels = (
        {"LUFS": "lufs", "momentary": "momentary", "dBTP": "peak"} if any(reached.values()) else {}
    )
    rows, families = [], set()
    for place, take in enumerate(takes.ranked, 1):
        name, number = files.get(take.number, ""), take.number if takes.search else place
        if take.family in families and not name:
            continue
        families.add(take.family)
        if take.reward is None:
            cells = ["-", *("-" for _ in labels)]
            name += f" (rejected: {take.rejection})"
        else:
            cells = [f"{take.reward:+.3f}", *(f"{take.scores[label]:.3f}" for label in labels)]
            if marks := ", ".join(["weak match"] * take.weak_match + list(take.flaws)):
                name += f" ({marks})"
        own = reached.get(take.number)
        cells += [f"{own[key]:.1f}" if own else "" for key in levels.values()]
        rows.append([str(number), *cells, name])
    first = "take" if takes.search else "place"
    print_table([first, "reward", *(label.upper() for label in labels), *levels, "file"], rows)
