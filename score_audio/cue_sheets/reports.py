"""A delivery as a table, and as a page on which to hear it."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple
from urllib.parse import quote

from ..runtime.sheets import as_csv, as_text_cell
from .receipts import Receipt


class Entry(NamedTuple):
    name: str
    prompt: str
    kind: str
    category: str
    seed: int
    target_lufs: float | None
    receipt: Receipt

    @property
    def notes(self) -> list[str]:
        return [f"Failed: {self.receipt.error}"] if self.receipt.error else self.receipt.notes


_MEASURES = ("seconds", "channels", "lufs", "momentary", "peak", "clap", "pq", "number")
_HEADINGS = "name file prompt kind category seed target_lufs seconds channels lufs"
_HEADINGS += " momentary_lufs true_peak_dbtp clap pq take notes"
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
section { border-top: 1px solid #8886; padding: 0.5rem 0 1rem }
h2 { font-size: 1.15rem; margin: 0.5rem 0 0 }
p { margin: 0.25rem 0 }
figure { display: flex; flex-wrap: wrap; align-items: center; gap: 0 1rem; margin: 0.5rem 0 }
audio { width: 20rem; max-width: 100% }
figcaption { flex: 1 18rem; overflow-wrap: anywhere }
small { display: block; opacity: 0.75 }
"""


def report_csv(entries: Sequence[Entry]) -> bytes:
    def rows() -> Iterator[list[object]]:
        for entry in entries:
            for file, measured in (entry.receipt.files or {"": {}}).items():
                notes = " ".join(filter(None, [measured.get("shortfall"), *entry.notes]))
                yield [entry.name, file, *entry[1:-1], *map(measured.get, _MEASURES), notes]

    safe = ([as_text_cell(c) if isinstance(c, str) else c for c in row] for row in rows())
    return as_csv([_HEADINGS.split(), *safe])


def listening_page(title: str, entries: Sequence[Entry]) -> bytes:
    """It has no script, and plays the files that lie beside it."""
    head = '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
    head += '<meta name="viewport" content="width=device-width, initial-scale=1">'
    head += f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>"
    return "\n".join([head, *map(_section, entries), "</html>\n"]).encode(errors="replace")


def _section(entry: Entry) -> str:
    about = ", ".join(filter(None, [entry.kind, entry.category]))
    parts = [f"<h2>{escape(entry.name)}</h2><p>{escape(entry.prompt)} ({escape(about)})</p>"]
    parts += [f"<p><em>{escape(note)}</em></p>" for note in entry.notes]
    for file, measured in entry.receipt.files.items():
        facts = f"{measured['seconds']:.2f} s"
        if "lufs" in measured:
            facts += f", {measured['lufs']:.1f} LUFS, {measured['peak']:.1f} dBTP"
        facts = ". ".join(filter(None, [facts, measured["shortfall"]]))
        looping = " loop" * (entry.kind == "loop")
        parts.append(
            f'<figure><audio controls preload="none"{looping} src="{quote(file)}"></audio>'
            f'<figcaption><a href="{quote(file)}">{escape(file)}</a>'
            f"<small>{escape(facts)}</small></figcaption></figure>"
        )
    return "<section>" + "\n".join(parts) + "</section>"
