"""score-audio calibrate"""

from argparse import Namespace

from ..api.places import user_store
from ..api.request import chosen_clap
from ..api.studio import Studio
from ..errors import ScoreError
from ..evaluation import figures
from ..evaluation.captions import read_captions
from ..evaluation.recordings import find_audio
from ..rewards.calibration import calibrate, score_pairs
from ..rewards.composite import Statistics
from ..rewards.jury import Jury
from ..runtime.files import require_writable, write_keeping_old
from .output import note, note_skipped, print_table
from .terminal import terminal_runtime


def run(arguments: Namespace) -> None:
    pairs = find_audio(read_captions(arguments.captions), arguments.audio, note)
    if arguments.out.is_dir():
        raise ScoreError(
            f"{arguments.out} is a folder. Give --out a file name, such as stats.json."
        )
    require_writable(arguments.out.parent)
    matched = not arguments.as_generated
    with terminal_runtime(arguments.device) as runtime:
        judges = [*Studio(runtime).judges(chosen_clap(vars(arguments)))]
        if arguments.aqa:
            from ..rewards.aqa import Aqa

            judges.append(Aqa(arguments.aqa, runtime))
        scores = score_pairs(pairs, Jury(judges, matched, user_store()), note_skipped)
    calibration = calibrate(scores, judges, matched)
    measured = {axis: Statistics(m.mean, m.std) for axis, m in calibration.rewards.items()}
    figure = arguments.out.with_name(f"{arguments.out.stem}-distributions.png")
    for path, content in [
        (arguments.out, calibration.to_json().encode()),
        (figure, figures.distributions(scores, measured, f"{calibration.clips} recordings")),
    ]:
        if kept := write_keeping_old(path, content):
            note(f"The earlier {path.name} is now {kept.name}.")
    rows = [
        [axis.upper(), f"{m.mean:.4f}", f"{m.std:.4f}", m.checkpoint]
        for axis, m in calibration.rewards.items()
    ]
    print_table(["reward", "mean", "std", "checkpoint"], rows)
    note(f"Measured on {calibration.clips} clips and saved as {arguments.out} and {figure.name}.")
