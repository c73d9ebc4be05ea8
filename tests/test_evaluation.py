"""The evaluation on toy models, where it is quick, then as a command on the mini models."""

import csv
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.comfy import wait_for
from support.flamingo import save_tiny_flamingo
from support.toys import (
    RUNTIME,
    FormulaJudge,
    gaussian,
    noise,
    toy_sound,
)

from score_audio.audio.reading import read_audio
from score_audio.errors import ScoreError
from score_audio.evaluation import cnn14, paper
from score_audio.evaluation.distances import frechet_distance, inception_score
from score_audio.evaluation.experiment import Design, seed_of
from score_audio.evaluation.folder import RunFolder
from score_audio.evaluation.metrics import Metrics
from score_audio.evaluation.run import Models, generate, report
from score_audio.rewards.aqa import Aqa
from score_audio.rewards.composite import Statistics, single, standardize
from score_audio.runtime.processes import Processes
from score_audio.runtime.store import Store
from score_audio.search.driver import search
from score_audio.settings import Plan

DESIGN = Design(Plan(budget=4, matched=False), seeds=2)


class ToyAesthetics(FormulaJudge):
    def __init__(self):
        super().__init__("pq", lambda x: 6 + x[1:4])
        self.axes = ("pq", "cu", "ce")

    def score_windows(self, windows, prompts):
        return super().score_windows(windows, prompts)[:, 0]


def toy_models(sources=None, spread=1.0):
    def describe(prompt):
        source = (sound := gaussian(prompt, steps=4)).source
        if prompt == "silence":
            source.decode = lambda clean: 0 * clean[:, None]
        if sources is not None:
            sources.append(source)
        return sound

    clap = standardize(
        single(FormulaJudge("clap", lambda x: 0.5 + 0.1 * x[0])), Statistics(0.5, 0.1)
    )
    return Models(describe, clap, standardize(single(ToyAesthetics()), Statistics(6, spread)), {})


def evaluate(folder, prompts, design=DESIGN, models=None, metrics=(), **metric_models):
    run = RunFolder(folder, len(prompts))
    options = {"references": [], "cnn14_file": None, "aqa_model": ""} | metric_models
    measuring = Metrics(frozenset(metrics), run, **options)
    measuring.prepare(RUNTIME)
    generate(prompts, models or toy_models(), design, run, Processes(), RUNTIME)
    measuring.measure(Processes(), RUNTIME)
    return report(run, design, measuring, {}, "toys", "Toys.")


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_each_row_equals_its_own_search_and_costs_less_together(tmp_path):
    prompts, sources = ["one", "two", "three"], []
    design = Design(Plan(budget=8, matched=False), seeds=2, sweep=(4,))
    results = evaluate(tmp_path, prompts, design, toy_models(sources))
    table, models = read_csv(tmp_path / "table.csv"), toy_models()
    assert len(table) == 9
    for row, cells in zip(paper.ROWS, table, strict=True):
        found = [
            [
                search(
                    toy_sound(steps=4),
                    row.reward(models.clap, models.pq),
                    Plan(row.method, 8, seed_of(repeat, index), False),
                )
                for index in range(3)
            ]
            for repeat in range(2)
        ]
        pq = [
            np.mean([6 + 10 * float(t.audio(t.best).samples[0, 1]) for t in seed]) for seed in found
        ]
        assert [float(cells["pq"]), float(cells["pq_sd"])] == pytest.approx(
            [np.mean(pq), np.std(pq, ddof=1)], abs=1e-4
        )
        assert float(cells["pq_gain_percent"]) == pytest.approx(
            100 * (np.mean(pq) / float(table[0]["pq"]) - 1), abs=0.01
        )
        assert int(cells["nfe"]) == found[0][0].search.nfe <= 64
        assert (
            cells["fd"] == cells["is"] == cells["aqa"] == cells["fd_gain_percent"] == "not computed"
        )
    assert (table[6]["pq_paper"], table[6]["pq_paper_gain_percent"]) == ("6.34", "10.65")
    assert results.nfe_done == sum(source.calls for source in sources) < results.nfe_separately / 2
    assert f"{results.nfe_done:,} denoiser calls instead of" in (tmp_path / "table.md").read_text(
        encoding="utf-8"
    )
    assert {file.name for file in tmp_path.glob("*.png")} == {
        "figure2.png",
        "figure3.png",
        "alpha.png",
    }

    naive, by_clap = design.table[:2]
    gains = (results.per_clip["clap"][by_clap] - results.per_clip["clap"][naive]).mean(1)
    assert results.difference(by_clap, naive, "clap") == pytest.approx(
        (gains.mean(), gains.std(ddof=1) / 3**0.5)
    )


def test_refine_is_an_extra_row_that_leaves_the_papers_alone(tmp_path):
    design = Design(Plan(budget=8, matched=False), seeds=2, sweep=(4,))
    evaluate(tmp_path / "paper", ["one", "two"], design)
    evaluate(tmp_path / "more", ["one", "two"], replace(design, refine=True))
    *papers, ours = read_csv(tmp_path / "more/table.csv")
    assert papers == read_csv(tmp_path / "paper/table.csv")
    assert (ours["row"], ours["pq_paper"]) == ("Refine, SCORE", "not computed")
    assert int(ours["nfe"]) == 4 * 8 + 10 * 2  # the rest of its budget goes on judging
    report = (tmp_path / "more/table.md").read_text(encoding="utf-8")
    assert "| Refine, SCORE | Best-of-N, SCORE |" in report
    assert "Refine" not in report.split("## The paper's Table 1")[1]
    with pytest.raises(ScoreError, match="refine was True"):
        evaluate(tmp_path / "more", ["one", "two"], design)


def test_a_version_1_run_resumes_with_nothing_made_again(tmp_path):
    released, sources = Path(__file__).parent / "fixtures/version-1/evaluation", []
    shutil.copytree(released, tmp_path / "run")
    evaluate(tmp_path / "run", ["one"], Design(DESIGN.plan, seeds=1), toy_models(sources))
    assert sources == []
    assert read_csv(tmp_path / "run/table.csv") == read_csv(released / "table.csv")


def test_captions_stay_text_and_a_silent_prompt_is_counted_not_fatal(tmp_path):
    prompts = ['=HYPERLINK("x"), then rain', "silence", "café"]
    evaluate(tmp_path, prompts, Design(DESIGN.plan, seeds=1))
    winners = read_csv(tmp_path / "winners.csv")
    assert list(dict.fromkeys(row["caption"] for row in winners)) == [
        f"'{prompts[0]}",
        *prompts[1:],
    ]
    assert [row["file"] == "rejected" for row in winners] == [False] * 9 + [True] * 9 + [False] * 9
    assert "9 searches had every take rejected" in (tmp_path / "table.md").read_text(
        encoding="utf-8"
    )
    assert read_csv(tmp_path / "table.csv")[0]["pq_sd"] == "not computed"


def test_other_settings_and_other_peoples_folders_are_refused(tmp_path):
    evaluate(tmp_path / "run", ["one"])
    for prompts, design, models, message in [
        (["two"], DESIGN, None, "captions was"),
        (["one"], Design(DESIGN.plan, seeds=3), None, "seeds was 2, is 3"),
        (["one"], DESIGN, toy_models(spread=2), "statistics was"),
    ]:
        with pytest.raises(ScoreError, match=message):
            evaluate(tmp_path / "run", prompts, design, models)
    with pytest.raises(ScoreError, match="holds other files"):
        evaluate(tmp_path, ["one"])


def test_a_prompts_takes_are_freed_before_the_next(tmp_path, monkeypatch):
    alive, counts = weakref.WeakSet(), []

    def new_store():
        counts.append(len(alive))
        alive.add(store := Store())
        return store

    monkeypatch.setattr("score_audio.search.rendering.Store", new_store)
    evaluate(tmp_path, list("abcd"))
    assert counts == [0] * 4 * DESIGN.seeds


@pytest.mark.slow
def test_named_metrics_are_added_to_a_finished_run(tmp_path, cnn14_file):
    prompts, design, sources = ["rain", "a dog"] * 5, Design(DESIGN.plan, seeds=1), []
    with pytest.raises(ScoreError, match="--audio"):
        evaluate(tmp_path / "run", prompts, design, metrics=["fd"])
    evaluate(tmp_path / "run", prompts, design)
    references = [tmp_path / f"{seed}.wav" for seed in range(3)]
    for seed, file in enumerate(references):
        soundfile.write(file, noise(seed=seed).samples.T, 48_000)
    flamingo = save_tiny_flamingo(tmp_path / "flamingo")
    evaluate(
        tmp_path / "run",
        prompts,
        design,
        toy_models(sources),
        ["fd", "is", "aqa"],
        references=references,
        cnn14_file=cnn14_file,
        aqa_model=str(flamingo),
    )
    assert sources == []

    cells, winners = read_csv(tmp_path / "run/table.csv")[2], read_csv(tmp_path / "run/winners.csv")
    files = [tmp_path / "run" / row["file"] for row in winners if row["row"] == cells["row"]]
    network = RUNTIME.place(cnn14.load_cnn14(cnn14_file)).load()
    made, real = (
        np.array([network(cnn14.prepare(read_audio(file))[None])[0].numpy() for file in group])
        for group in (files, references)
    )
    answers = Aqa(flamingo, RUNTIME).score([read_audio(file) for file in files], prompts)
    assert float(cells["fd"]) == pytest.approx(
        frechet_distance(made[:, :2048], real[:, :2048]), rel=1e-4
    )
    assert float(cells["is"]) == pytest.approx(inception_score(made[:, 2048:]), abs=1e-4)
    assert float(cells["aqa"]) == pytest.approx(
        100 * np.mean([a["aqa"] for a in answers]), abs=1e-3
    )

    soundfile.write(references[0], noise(seed=9).samples.T, 48_000)  # another under its name
    evaluate(
        tmp_path / "run",
        prompts,
        design,
        metrics=["fd"],
        references=references,
        cnn14_file=cnn14_file,
    )
    assert read_csv(tmp_path / "run/table.csv")[2]["fd"] != cells["fd"]


@pytest.mark.download
def test_a_killed_run_resumes_on_two_processes_with_the_same_table(tmp_path):
    (tmp_path / "prompts.txt").write_text("rain falling\n\na dog barking, twice\nsea waves\n")
    command = ["-m", "score_audio", "evaluate", "prompts.txt", "--model", "mini", "--takes", "4"]
    command += ["--seeds", "1", "--steps", "3", "--seconds", "0.5", "--device", "cpu", "--out"]
    options = {"cwd": tmp_path, "env": os.environ | {"OMP_NUM_THREADS": "1"}}
    with subprocess.Popen([sys.executable, *command, "whole"], **options) as unbroken:
        with subprocess.Popen([sys.executable, *command, "broken"], **options) as victim:
            first = tmp_path / "broken/records/00000.json"
            wait_for(lambda: first.exists() or victim.poll() is not None)
            victim.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
        assert unbroken.wait() == 0
    assert list(first.parent.glob("*.json")) == [first]
    written = first.stat().st_mtime_ns

    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    options["env"] |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    printed = subprocess.check_output(
        [sys.executable, *launch, "--master-port", str(port), *command, "broken"], **options
    )
    assert printed.count(b"# Results") == 1
    assert first.stat().st_mtime_ns == written
    for name in ("table.csv", "table.md", "winners.csv"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert b"the mini model (not EzAudio)" in printed
    assert json.loads((tmp_path / "whole/run.json").read_text())["loudness"] == "as generated"
