"""The command line's flags."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__, directions, settings
from ..api.request import as_path
from ..models import DEFAULT_MODEL
from ..settings import Delivery, Loop, Plan, Vary

_STORE = "show, list or clear the takes that are kept between runs"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if re.search("required: (PROMPT|FILE|SHEET)", message):
            message += ", before any flag that takes a list"
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def _rate(text: str) -> int | str:
    return text if text == settings.AUTO else int(text)


class _Weights(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, text: Any, flag: str | None = None) -> None:
        name, _, weight = text.partition("=")
        try:
            namespace.weights = {**(namespace.weights or {}), name.strip(): float(weight)}
        except ValueError:
            parser.error(f"{flag} takes a judge and a number, such as like=2")


def options_of(arguments: argparse.Namespace, kind: type) -> dict[str, Any]:
    """The flags that are set, as the API's options of the same names."""
    values = vars(arguments).items()
    return {k: v for k, v in values if k in kind.__annotations__ and v is not None}


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    arguments, left = parser.parse_known_args(argv)
    # argparse gives up on an optional prompt once it has met a flag.
    if arguments.command == "edit" and arguments.prompt is None and left and left[0][:1] != "-":
        arguments.prompt = left.pop(0)
    rules = ("prompt", "like", "hits", "guide")
    if arguments.command == "rank" and all(getattr(arguments, rule) is None for rule in rules):
        parser.error("rank needs --prompt, --like, --hits or --guide")
    if left:
        parser.error(f"unrecognized arguments: {' '.join(left)}")
    return arguments


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="score-audio", description="Find the best sound effect for a prompt.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary, add_flags in (
        ("generate", "make takes of a prompt and rank them", _generate),
        ("edit", "replace part of a recording, or extend, vary or loop it", _edit),
        ("cues", "make every cue of a spreadsheet, with a report", _cues),
        ("rank", "rank existing audio files against a prompt", _rank),
        ("calibrate", "measure reward statistics on captioned recordings", _calibrate),
        ("evaluate", "reproduce the paper's table and figures", _evaluate),
        ("replay", "render an exported take again from the recipe inside it", _replay),
    ):
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        add_flags(command)
        command.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if any)")
    _store(commands.add_parser("store", help=_STORE, description=f"{_STORE.capitalize()}."))
    return parser


def _store(parser: argparse.ArgumentParser) -> None:
    actions = ("show", "list", "clear")
    parser.add_argument("action", nargs="?", type=str.lower, choices=actions, default="show")
    parser.add_argument("--picks", action="store_true", help="with clear: picked takes too")


def _clap(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--clap",
        metavar="ID|PATH|mini",
        help=f"a hub id, a folder, a LAION .pt file or mini (default: {settings.CLAP_MODELS[0]})",
    )


def _judging(parser: argparse.ArgumentParser) -> None:
    _clap(parser)
    parser.add_argument(
        "--as-generated",
        action="store_true",
        help="judge audio at its own level, as the paper does",
    )


def _mixing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--alpha",
        metavar="A",
        type=float,
        default=settings.DEFAULT_ALPHA,
        help="0 ranks by quality alone, 1 by prompt match alone (default: %(default)s)",
    )
    add("--stats", metavar="FILE", type=as_path, help="from calibrate (default: from these takes)")


def _directing(parser: argparse.ArgumentParser, timed: bool = True) -> None:
    add = parser.add_argument
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("--like", metavar="FILE", type=as_path, **many, help="recordings to sound like")
    add(
        "--avoid",
        metavar="TEXT",
        action="append",
        help="sounds that must not be heard, such as 'speech, music'",
    )
    if timed:
        add("--hits", metavar="T", **many, help="the seconds on which a sound should start")
        add("--guide", metavar="FILE", type=as_path, help="a recording whose loudness to follow")
    add(
        "--weight",
        metavar="JUDGE=W",
        dest="weights",
        action=_Weights,
        help=f"of {', '.join(directions.WEIGHED)}, against one another (default: 1 each)",
    )


def _by_ear(parser: argparse.ArgumentParser, what: str) -> None:
    for flag, way in (("--liked", "towards"), ("--disliked", "away from")):
        parser.add_argument(
            flag, metavar=what, nargs="+", action="extend", help=f"rank {way} these"
        )


def _steering(parser: argparse.ArgumentParser) -> None:
    _directing(parser)
    parser.add_argument(
        "--steer",
        type=str.lower,
        choices=directions.STEERINGS,
        help="how takes are made to follow --hits or --guide (default: arrange)",
    )


def _making(parser: argparse.ArgumentParser, budget: str) -> None:
    add = parser.add_argument
    add(
        "--model",
        metavar="l|xl|mini-2|PATH",
        default=DEFAULT_MODEL,
        help=f"mini-2 is a built-in toy; mini, one with a toy CLAP (default: {DEFAULT_MODEL})",
    )
    add(
        "--takes",
        metavar="N",
        type=int,
        help=f"the budget: the work of N whole takes (default: {budget})",
    )
    add("--seconds", metavar="T", type=float, help="0.5 to 10 (default: 10; mini-2: 2)")
    add("--steps", metavar="K", type=int, help="1 to 200 (default: 100; mini-2 in full: 20)")
    add("--guidance", metavar="G", type=float, help="1 to 20 (default: 5; mini-2: 3)")
    add("--batch-size", metavar="B", type=int, help="takes at once (default: fitted to the device)")
    add("--precision", type=str.lower, choices=settings.PRECISIONS, default="auto")
    add("--compile", action="store_true", help="use torch.compile; a GPU needs Triton for it")


def _generate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT")
    _shaping(parser)
    _steering(parser)
    _one_search(parser)


def _cues(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sheet", metavar="SHEET", type=as_path, help="an XLSX or CSV; flags fill its empty cells")
    _shaping(parser)
    _steering(parser)
    _searching(parser)
    add("--variations", metavar="N", type=int, help="files for each cue (default: 1)")


def _shaping(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--one-shot", action="store_true", help="trim to one sound, of --seconds at most, from 0.05"
    )
    add("--loop", action="store_true", help="a seamless bed of --seconds, up to 120 (default: 10)")
    parser.add_argument("--stereo", action="store_true", help="with --loop")


def _one_search(parser: argparse.ArgumentParser) -> None:
    _searching(parser)
    _by_ear(parser, "TAKE")
    parser.add_argument(
        "--more-like", metavar="TAKE", nargs="+", action="extend", help="breed four more from each"
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--variations", metavar="N", type=int, help="write N unrelated takes, levelled as a set")
    add(
        "--keep",
        metavar="N",
        type=int,
        help=f"write the best N (default: {settings.HANDFUL} unrelated; all of a Best-of-N)",
    )
    parser.add_argument(
        "--name", default="", help="of the files (default: from the prompt or source)"
    )


def _edit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="FILE", type=as_path)
    parser.add_argument(
        "prompt", metavar="PROMPT", nargs="?", help="of the result (default: that of our own file)"
    )
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--replace", metavar=("START", "END"), type=float, nargs=2, help="a region, in seconds")
    add("--extend", metavar="T", type=float, help="seconds to add at the end")
    add(
        "--vary",
        metavar="STRENGTH",
        type=float,
        nargs="?",
        const=Vary.strength,
        help="from a near copy at 0 to a new take at 1 (default: %(const)s)",
    )
    add(
        "--loop",
        dest="join",
        metavar="JOIN",
        type=float,
        nargs="?",
        const=Loop.join,
        help="seconds to remake where the end meets the start (default: %(const)s)",
    )
    parser.add_argument(
        "--old-level",
        action="store_true",
        help="replace as loud as what was there, not as its surroundings",
    )
    parser.add_argument("--level", metavar="DB", type=float, help="replace at this RMS, in dBFS")
    parser.add_argument(
        "--channels",
        metavar="C",
        action="append",
        default=[],
        help="replace only these, such as 1,2 or L,LFE (default: all)",
    )
    _directing(parser, timed=False)
    _one_search(parser)
    parser.set_defaults(model=None)  # our own file has its own


def _searching(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", type=as_path, required=True, help="for the audio and its list")
    budgets = (
        f"{settings.QUICK_REFINING_BUDGET} for a quick Refine, {settings.BED_BUDGET} for a bed"
    )
    _making(parser, f"{budgets}, or else {Plan.budget}")
    add(
        "--schedule",
        type=str.lower,
        choices=settings.SCHEDULES,
        default=settings.QUICK,
        help="quick skips most of the steps; full makes them all (default: %(default)s)",
    )
    add("--method", type=str.lower, choices=settings.METHODS, default=Plan.method)
    add("--seed", metavar="S", type=int, default=Plan.seed, help="(default: %(default)s)")
    _judging(parser)
    _mixing(parser)
    _delivering(parser)


def _delivering(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--format",
        type=str.lower,
        choices=settings.ENCODINGS,
        default=Delivery.encoding,
        help=f"(default: {settings.ENCODINGS[0]}; edit: the source's)",
    )
    add(
        "--rate",
        metavar="HZ",
        type=_rate,
        default=Delivery.sample_rate,
        help=f"(default: {settings.DELIVERY_RATE}; edit: the source's)",
    )
    add("--lufs", metavar="L", type=float, help="loudness of the files (default: as judged)")
    add("--momentary", action="store_true", help="--lufs is that of the loudest 400 ms")
    add("--limit", action="store_true", help="limit true peaks, so as to reach --lufs")
    add(
        "--peak", metavar="DB", type=float, help="true peak; with --lufs, the ceiling (default: -1)"
    )
    add("--pattern", default="", help="of file names: ucs, or such as {category}-{name}-{number}")
    for label, what in (("category", "CatID"), ("creator", "CreatorID"), ("source-id", "SourceID")):
        add(f"--{label}", metavar="ID", default="", help=f"UCS's {what}, for names and tags")


def _rank(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", metavar="FILE_OR_FOLDER", type=as_path, nargs="+")
    add("--prompt", metavar="P", help="what the audio should sound like; a direction may stand in")
    _directing(parser)
    _by_ear(parser, "FILE")
    _judging(parser)
    _mixing(parser)
    add("--json", action="store_true", help="print JSON, and nothing else, on standard output")


def _calibrate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "captions",
        metavar="CAPTIONS",
        type=as_path,
        help="a CSV of file and caption, or AudioCaps'",
    )
    add("--audio", metavar="FOLDER", type=as_path, required=True, help="holds the recordings")
    add("--out", metavar="FILE", type=as_path, required=True, help="the statistics, as JSON")
    add("--aqa", metavar="ID|FOLDER", nargs="?", const=settings.AQA_MODEL, help="measure AQA too")
    _judging(parser)


def _words(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def _evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "captions", metavar="CAPTIONS", type=as_path, help="AudioCaps' CSV, or any list of captions"
    )
    add("--out", metavar="DIR", type=as_path, required=True, help="give it again to resume")
    add("--audio", metavar="FOLDER", type=as_path, help="the real recordings, which FD needs")
    add("--caption", metavar="N", type=int, default=1, help="of each AudioCaps clip (default: 1)")
    _making(parser, "%(default)s")
    parser.set_defaults(takes=Plan.budget)
    _clap(parser)
    add("--stats", metavar="FILE", type=as_path, help="from calibrate --as-generated")
    add("--matched", action="store_true", help="judge at one loudness, unlike the paper")
    add("--seeds", metavar="K", type=int, default=3, help="(default: %(default)s)")
    add(
        "--sweep",
        metavar="N",
        type=_words,
        nargs="+",
        default=[],
        help="more budgets, for Figure 3",
    )
    add("--refine", action="store_true", help="add a row for Refine, which is not in the paper")
    add("--metrics", metavar="M", type=_words, nargs="+", default=[], help="any of fd, is, aqa")
    add("--aqa", metavar="ID|FOLDER", default=settings.AQA_MODEL, help="(default: %(default)s)")
    add("--cnn14", metavar="FILE", type=as_path, help="for FD and IS (default: downloaded)")


def _replay(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", type=as_path, help="a file that SCORE exported")
    add("--out", metavar="DIR", type=as_path, help="(default: beside FILE, under a new name)")
    add("--model", metavar="PATH", help="the transformer file, if it was not one with a name")
    add(
        "--source",
        metavar="FILE",
        type=as_path,
        help="for an edit, the audio that it was made from",
    )
    add("--guide", metavar="FILE", type=as_path, help="the recording that it follows, if any")
