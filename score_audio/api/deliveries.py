"""Work through a cue sheet: search, write and report, with no cue made twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import soundfile

from ..cue_sheets.receipts import Receipt, Receipts
from ..cue_sheets.reports import Entry, listening_page, report_csv
from ..cue_sheets.sheet import refuse
from ..errors import ScoreError, first_line
from ..export.mastering import shortfall
from ..export.metadata import read_record
from ..export.sets import as_a_set
from ..export.writer import export
from ..runtime.devices import Runtime
from ..runtime.files import require_writable, write_keeping_old
from ..runtime.keys import digest
from ..runtime.processes import Processes
from ..settings import PLAIN
from ..takes.ranking import Ranking
from ..takes.variations import shortage, variations
from .orders import Order, Orders
from .request import SearchRequest


class Maker(Protocol):
    """The Studio, or the models that are wired into a node."""

    runtime: Runtime

    def models_of(self, request: SearchRequest) -> object:
        """What tells its models from others, as JSON."""

    def prepare(self, requests: Sequence[SearchRequest]) -> dict[int, str]:
        """Load all that they need. Gives why any of them cannot be made, by its index."""

    def search(self, request: SearchRequest) -> Ranking: ...


@dataclass(frozen=True)
class Delivered:
    files: dict[str, list[Path]]  # by cue
    made: list[str]  # the cues that this run had to make
    failed: dict[str, str]  # why, by cue
    notes: list[str]  # such as a missed loudness
    report: Path
    page: Path
    last_search: str | None  # its key in the take store

    @property
    def summary(self) -> str:
        kept = len(self.files) - len(self.made) - len(self.failed)
        return f"{len(self.made)} cues made, {kept} unchanged and {len(self.failed)} failed."


def deliver(
    orders: Orders,
    folder: Path,
    maker: Maker,
    processes: Processes = Processes(),  # noqa: B008
    tell: Callable[[str], None] = lambda _: None,
) -> Delivered:
    """`tell` is given a line as each cue is done."""
    require_writable(folder)
    receipts, models = Receipts(folder), maker.models_of(orders.each[0].request)
    keyed = {order.key(models): order for order in orders.each}
    pending = processes.agree(lambda: [k for k in keyed if not receipts.read(k).is_finished])
    if pending:
        problems = maker.prepare([keyed[key].request for key in pending])
        rows = {keyed[pending[index]].cue.row: why for index, why in problems.items()}
        refuse(orders.path, [f"Row {row}, {why}" for row, why in rows.items()])
    mine = pending[processes.rank :: processes.count]
    # These name folders, so they are for the user, and stay out of what is written.
    errors: dict[str, str] = {}
    store_remarks: list[str] = []
    for done, key in enumerate(mine):
        maker.runtime.progress("Cues", done, len(mine))
        receipt = _fill(keyed[key], key, receipts, maker, store_remarks)
        if receipt.error:
            errors[keyed[key].cue.name] = receipt.error
        tell(f"{keyed[key].cue.name}: {receipt.error or ', '.join(receipt.files)}")
        maker.runtime.progress("Cues", done + 1, len(mine))
    made = {keyed[key].cue.name for key in pending}
    processes.agree(lambda: None)  # until the slowest has finished
    entries = [_entry(order, receipts.read(key)) for key, order in keyed.items()]
    delivered = _delivered(entries, made, folder)
    if processes.leads:
        write_keeping_old(delivered.report, report_csv(entries))
        write_keeping_old(delivered.page, listening_page(orders.path.stem, entries))
    notes = [*dict.fromkeys(store_remarks), *delivered.notes]
    return replace(delivered, failed=delivered.failed | errors, notes=notes)


def _fill(
    order: Order, key: str, receipts: Receipts, maker: Maker, store_remarks: list[str]
) -> Receipt:
    receipt, count = receipts.read(key), order.request.variations or 1
    try:
        takes = maker.search(order.request)
        if takes.store_remark:
            store_remarks.append(takes.store_remark)
            takes = replace(takes, store_remark=None)
        chosen = variations(takes, count, takes.best)
        delivery = as_a_set(takes, chosen, order.delivery)
        receipt.notes = list(filter(None, [shortage(takes, len(chosen), count), *takes.remarks]))
        receipt.error, receipt.search = None, takes.key
        there = {measured["take"] for measured in receipt.files.values()}
        missing = [take for take in chosen if str(take.id) not in there][: count - len(there)]
        for path in export(takes, missing, receipts.folder, delivery):
            receipt.files[path.name] = _measured(path)
            receipts.write(key, receipt)
        receipt.is_finished = True
    except (ScoreError, RuntimeError, MemoryError) as error:
        receipt.error = str(error) if isinstance(error, ScoreError) else f"{first_line(error)}."
    receipts.write(key, receipt)
    return receipt


def _measured(path: Path) -> dict[str, Any]:
    record, info = read_record(path) or {}, soundfile.info(path)
    return {
        "record": digest(record),
        "take": record["take"],
        "number": record["number"],
        "seconds": round(info.duration, 3),
        "channels": info.channels,
        "shortfall": shortfall(record),
        **(record["reached"] or {}),
        **{label: round(score, 3) for label, score in record["scores"].items()},
    }


def _entry(order: Order, receipt: Receipt) -> Entry:
    form, delivery = order.request.form, order.delivery
    about = form.kind if form else PLAIN, delivery.category, order.request.plan.seed
    return Entry(order.cue.name, order.cue.prompt, *about, delivery.lufs, receipt)


def _delivered(entries: Sequence[Entry], made: set[str], folder: Path) -> Delivered:
    failed = {each.name: each.receipt.error for each in entries if each.receipt.error}
    notes = [f"{each.name}: {note}" for each in entries for note in each.receipt.notes]
    for each in entries:
        notes += [f"{n}: {m['shortfall']}" for n, m in each.receipt.files.items() if m["shortfall"]]
    searches = [each.receipt.search for each in entries if each.receipt.search]
    return Delivered(
        {each.name: [folder / name for name in each.receipt.files] for each in entries},
        [each.name for each in entries if each.name in made and each.name not in failed],
        failed,
        notes,
        folder / "report.csv",
        folder / "listen.html",
        searches[-1] if searches else None,
    )
