"""score-audio evaluate"""

from argparse import Namespace
from dataclasses import replace
from itertools import chain
from pathlib import Path

from .. import settings
from ..api.request import asked_sampling, chosen_clap
from ..api.studio import Studio
from ..audio.reading import files_in, is_audio, read_origin
from ..diffusion.recipe import settings_as_json
from ..errors import ScoreError, require_count
from ..evaluation import paper
from ..evaluation.captions import read_captions
from ..evaluation.experiment import Design
from ..evaluation.folder import RunFolder
from ..evaluation.metrics import Metrics
from ..evaluation.recordings import find_audio
from ..evaluation.run import Models, generate, report
from ..models import named_model
from ..rewards.calibration import read_calibration
from ..rewards.composite import Statistics, loudness_name, single, standardize
from ..runtime.devices import Runtime
from ..runtime.processes import Processes, join_processes
from ..settings import Plan, check_prompt
from .output import note, printable
from .terminal import terminal_runtime


def _design(arguments: Namespace) -> Design:
    require_count("--seeds", arguments.seeds, settings.SEEDS)
    budgets = list(chain(*arguments.sweep))
    if not all(map(str.isdecimal, budgets)):
        raise ScoreError(f"--sweep takes whole numbers, such as 4 8 32; not {' '.join(budgets)}.")
    for budget in [*map(int, budgets), arguments.takes]:
        require_count(
            "A budget", budget, (settings.SMALLEST_EVOLUTION, settings.TAKES[1]), " takes"
        )
    matched = arguments.matched or paper.MATCHED_LOUDNESS
    plan = Plan(budget=arguments.takes, matched=matched, batch_size=arguments.batch_size)
    return Design(plan, arguments.seeds, tuple(map(int, budgets)), arguments.refine)


def _metric_names(arguments: Namespace) -> frozenset[str]:
    names = frozenset(chain(*arguments.metrics))
    if unknown := names - set(paper.METRICS):
        raise ScoreError(f"--metrics takes fd, is and aqa; not {', '.join(sorted(unknown))}.")
    return names & set(settings.OPTIONAL_METRICS)  # the others are always computed


def _read_prompts(arguments: Namespace, remarks: list[str]) -> tuple[list[str], list[Path], int]:
    """The prompts, the real recordings, and how many captions are left out for lack of one."""
    require_count("--caption", arguments.caption, (1, 5))
    captions = read_captions(arguments.captions, arguments.caption)
    require_count("The number of captions", len(captions), (1, settings.MAX_CLIPS))
    if arguments.audio and captions[0].names:
        pairs = find_audio(captions, arguments.audio, remarks.append)
        texts, files = [text for _, text in pairs], list(dict.fromkeys(file for file, _ in pairs))
    else:
        texts = [caption.text for caption in captions]
        files = list(filter(is_audio, files_in(arguments.audio))) if arguments.audio else []
    readable = []
    for file in files:
        try:
            read_origin(file)
            readable.append(file)
        except ScoreError as error:
            remarks.append(f"Left out of FD's reference: {error}")
    return [check_prompt(text) for text in texts], readable, len(captions) - len(texts)


def _default_statistics(
    arguments: Namespace, design: Design, folder: RunFolder
) -> tuple[dict[str, Statistics], str]:
    """And where they come from. The estimates belong to one checkpoint and loudness setting."""
    estimated = chosen_clap(vars(arguments)) == settings.CLAP_MODELS[0] and not design.plan.matched
    fresh = paper.ESTIMATED_STATISTICS if estimated else {}
    if (begun := folder.statistics()) not in (None, fresh):
        return begun or {}, "those that this run began with"
    if estimated:
        return fresh, "estimated, as in the paper's workflows"
    return fresh, "from each search's first takes"


def _generate(
    arguments: Namespace,
    prompts: list[str],
    design: Design,
    folder: RunFolder,
    processes: Processes,
    runtime: Runtime,
) -> tuple[dict[str, Statistics], str, str]:
    """The models live only in here, so that they are gone before the metrics' are loaded."""
    from ..ezaudio import text
    from ..ezaudio.source import describe

    calibration = arguments.stats and read_calibration(arguments.stats)
    if calibration and calibration.matched != design.plan.matched:
        raise ScoreError(
            f'{arguments.stats} was measured with loudness "{loudness_name(calibration.matched)}". '
            + (
                "Calibrate with --as-generated, as the paper does, or add --matched."
                if calibration.matched
                else "Leave out --matched, or calibrate again."
            )
        )
    studio = Studio(runtime)
    model = studio.model(arguments.model, arguments.precision, arguments.compile)
    text.tokenize(prompts, model.transformer.module.sizes.text_width, runtime)
    judges = studio.judges(chosen_clap(vars(arguments)))
    rewards = single(judges[0]), single(judges[1], "pq")
    if calibration:
        clap, pq = map(calibration.apply, rewards)
        origin = f"calibrated on {calibration.clips} recordings"
    else:
        statistics, origin = _default_statistics(arguments, design, folder)
        clap, pq = (standardize(r, statistics.get(r.terms[0].axis)) for r in rewards)
    sampling = replace(model.defaults, **asked_sampling(vars(arguments)))
    identity = {
        "model": model.fingerprint,
        "precision": model.precision,
        **settings_as_json(sampling),
    }
    models = Models(lambda prompt: describe(model, prompt, sampling), clap, pq, identity)
    generate(prompts, models, design, folder, processes, runtime)

    named = named_model(model.name)
    subject = f"the {named.title} model (not EzAudio)" if named.is_mini else named.title
    description = (
        f"{len(prompts)} prompts on {subject}, judged by the CLAP `{judges[0].checkpoint}` and "
        f'Audiobox with loudness "{loudness_name(design.plan.matched)}". A budget of '
        f"{design.plan.budget} takes of {sampling.seconds:g} s and {sampling.steps} steps. "
        f"Statistics: {origin}."
    )
    return models.statistics, subject, description


def run(arguments: Namespace) -> None:
    design, names, remarks = _design(arguments), _metric_names(arguments), list[str]()
    asked_sampling(vars(arguments))
    prompts, references, left_out = _read_prompts(arguments, remarks)
    folder = RunFolder(arguments.out, len(prompts))
    metrics = Metrics(names, folder, references, arguments.cnn14, arguments.aqa)
    with (
        join_processes() as processes,
        terminal_runtime(arguments.device or processes.device, not processes.leads) as runtime,
    ):
        for remark in remarks if processes.leads else ():
            note(remark)
        processes.agree(lambda: metrics.prepare(runtime))
        statistics, subject, description = _generate(
            arguments, prompts, design, folder, processes, runtime
        )
        metrics.measure(processes, runtime)
        processes.agree(lambda: None)  # until the slowest has finished
    if processes.leads:
        if left_out:
            description += f" {left_out} more captions had no audio and were left out."
        report(folder, design, metrics, statistics, subject, description)
        table = (folder.root / "table.md").read_text(encoding="utf-8")
        print(*map(printable, table.splitlines()), sep="\n")
        note(f"The tables, figures and audio are in {arguments.out}.")
