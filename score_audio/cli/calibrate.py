"""score-audio calibrate"""

from argparse import Namespace
from pathlib import Path

from ..calibration import Pair, calibrate, score_pairs
from ..captions import AudioFolder, read_captions
from ..errors import ScoreError
from ..files import require_writable, write_keeping_old
from .output import note, note_skipped, print_table
from .shared import load_judges, terminal_runtime


def find_pairs(captions_file: Path, audio: Path) -> list[Pair]:
    """Captions with their recordings. Those without are counted and reported."""
    captions, folder = read_captions(captions_file), AudioFolder(audio)
    files = [folder.find(caption) for caption in captions]
    missing = [c.names[0] for c, file in zip(captions, files, strict=True) if file is None]
    if len(missing) == len(captions):
        raise ScoreError(
            f"None of the audio named in {captions_file} is in {audio}; the first is "
            f'"{missing[0]}". Point --audio at the folder that holds it.'
        )
    if missing:
        examples = ", ".join(missing[:3]) + (", ..." if len(missing) > 3 else "")
        note(f"{len(missing)} of {len(captions)} clips are missing from {audio}: {examples}")
    return [(file, c.text) for c, file in zip(captions, files, strict=True) if file]


def run(arguments: Namespace) -> None:
    pairs = find_pairs(arguments.captions, arguments.audio)
    if arguments.out.is_dir():
        raise ScoreError(
            f"{arguments.out} is a folder. Give --out a file name, such as stats.json."
        )
    require_writable(arguments.out.parent)
    matched = not arguments.as_generated
    with terminal_runtime(arguments.device) as runtime:
        judges = load_judges(arguments.clap, runtime)
        calibration = calibrate(score_pairs(pairs, judges, matched, note_skipped), judges, matched)
    if kept := write_keeping_old(arguments.out, calibration.to_json().encode()):
        note(f"The earlier {arguments.out.name} is now {kept.name}.")
    rows = [
        [axis.upper(), f"{measured.mean:.4f}", f"{measured.std:.4f}", measured.checkpoint]
        for axis, measured in calibration.rewards.items()
    ]
    print_table(["reward", "mean", "std", "checkpoint"], rows)
    note(f"Measured on {calibration.clips} clips and saved as {arguments.out}.")
