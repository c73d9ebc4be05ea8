"""score-audio cues"""

from argparse import Namespace

from .. import mini
from ..api.orders import read_orders
from ..api.request import DeliveryOptions, SearchOptions, delivery_of
from ..errors import ScoreError
from ..models import named_model
from .arguments import options_of
from .output import note, note_each, printable

_NOTES_SHOWN = 10


def run(arguments: Namespace) -> None:
    delivery = delivery_of(options_of(arguments, DeliveryOptions))
    orders = read_orders(arguments.sheet, options_of(arguments, SearchOptions), delivery)

    from ..api.deliveries import deliver
    from ..api.studio import Studio
    from ..runtime.processes import join_processes
    from .terminal import terminal_runtime

    with (
        join_processes() as processes,
        terminal_runtime(arguments.device or processes.device, not processes.leads) as runtime,
    ):
        note_each(orders.remarks if processes.leads else ())
        delivered = deliver(orders, arguments.out, Studio(runtime), processes, _show)
    if not processes.leads:
        return
    note_each(delivered.notes[:_NOTES_SHOWN])
    if (more := len(delivered.notes) - _NOTES_SHOWN) > 0:
        note(f"The report has {more} more remarks.")
    if named_model(arguments.model).is_mini:
        note(mini.NOTICE)
    note(f"{delivered.summary} See {delivered.report}, and hear them in {delivered.page}.")
    if delivered.failed:
        failures = (f"{name}: {why}" for name, why in delivered.failed.items())
        raise ScoreError("These failed, and the same command tries them again:", *failures)


def _show(line: str) -> None:
    print(printable(line), flush=True)
