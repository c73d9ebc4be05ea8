"""From a cue sheet to files, on the mini models."""

import csv
import subprocess
import sys
from html.parser import HTMLParser
from urllib.parse import unquote

import pytest
import torch
from support.graphs import cost, node, search_graph, shown

import score_audio
from score_audio.api.studio import Studio
from score_audio.audio.reading import read_audio
from score_audio.cli import main
from score_audio.errors import ScoreError
from score_audio.ezaudio import text

pytestmark = pytest.mark.download

SHEET = """name,prompt,kind,seconds,variations,lufs,category
=Bark <b>#1,a dog barking,one-shot,0.3,,-30,ANMLDog
Rain,rain falling,plain,0.5,2,-3,
Rain bed,rain falling,loop,0.6,,,
"""
SMALL = {"model": "mini", "takes": 2, "steps": 2}
FLAGS = [f"--{name}={value}" for name, value in SMALL.items()]


@pytest.fixture
def sheet(tmp_path):
    (path := tmp_path / "level.csv").write_text(SHEET)
    return path


def report(folder):
    with (folder / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def tags_of(page):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page.read_text(encoding="utf-8"))
    return tags


def test_a_sheet_becomes_files_with_a_true_report_and_each_replays(sheet, tmp_path, monkeypatch):
    loads, encode, out = [], text.encode, tmp_path / "out"
    monkeypatch.setattr(text, "encode", lambda *given: loads.append(1) or encode(*given))
    delivered = score_audio.cues(sheet, out, **SMALL)
    files = [file for cue in delivered.files.values() for file in cue]
    names = ["=Bark -b-#1_01.wav", "Rain_01.wav", "Rain_02.wav", "Rain bed_01.wav"]
    assert ([file.name for file in files], len(loads)) == (names, 1)
    rows = report(out)
    assert (rows[0]["name"], rows[0]["file"]) == ("'=Bark <b>#1", f"'{names[0]}")
    assert ["LUFS, not -3" in row["notes"] for row in rows] == [False, True, True, False]
    tags = tags_of(delivered.page)
    played = [(unquote(given["src"]), "loop" in given) for tag, given in tags if tag == "audio"]
    assert played == [(name, "bed" in name) for name in names]
    assert not {"b", "script"} & {tag for tag, _ in tags}
    monkeypatch.setenv("SCORE_AUDIO_STORE", str(tmp_path / "another store"))
    for file, row in zip(files, rows, strict=True):
        assert float(row["lufs"]) == pytest.approx(score_audio.levels(file)["lufs"], abs=0.02)
        again = score_audio.replay(file, tmp_path / "again")
        torch.testing.assert_close(
            *(read_audio(f).samples for f in (file, again)), atol=5e-3, rtol=0
        )


def test_a_rerun_makes_only_what_changed_failed_or_went_missing(
    sheet, tmp_path, monkeypatch, capsys
):
    out, search = tmp_path / "out", Studio.search
    command = ["cues", str(sheet), "--out", str(out), *FLAGS]

    def failing_on_dogs(studio, request):
        if "dog" in request.judging.prompt:
            raise RuntimeError("the device fell over")
        return search(studio, request)

    with monkeypatch.context() as patch:
        patch.setattr(Studio, "search", failing_on_dogs)
        assert main(command) == 1
    assert "2 cues made, 0 unchanged and 1 failed" in capsys.readouterr().err
    assert report(out)[0]["notes"] == "Failed: the device fell over."
    assert score_audio.cues(sheet, out, **SMALL).made == ["=Bark <b>#1"]
    before = contents(out)
    with monkeypatch.context() as patch:
        patch.delattr(Studio, "model")
        assert (main(command), contents(out)) == (0, before)

    (out / "Rain_01.wav").unlink()
    sheet.write_text(SHEET.replace("0.6,,,", "0.6,,-40,"))
    assert score_audio.cues(sheet, out, **SMALL).made == ["Rain", "Rain bed"]
    assert [row["file"] for row in report(out)[1:]] == [
        "Rain_02.wav",
        "Rain_03.wav",
        "Rain bed_02.wav",
    ]
    del before["Rain_01.wav"]
    assert set(before.values()) < set(contents(out).values())


def test_a_name_that_went_to_another_sound_is_not_taken_for_the_first(sheet, tmp_path):
    def delivered(prompt):
        sheet.write_text(f"name,prompt,seconds\nHit,{prompt},0.5\n")
        return score_audio.cues(sheet, tmp_path / "out", **SMALL).files["Hit"][0]

    delivered("a dog").unlink()
    assert [delivered(prompt).name for prompt in ("rain", "a dog")] == ["Hit_01.wav", "Hit_02.wav"]


def test_a_prompt_that_is_too_long_stops_the_sheet_before_any_work(sheet, tmp_path):
    sheet.write_text(f"{SHEET}Long,{'rain, ' * 60}\n".replace("rain, ", "rain; "))
    with pytest.raises(ScoreError, match=r"Row 5, prompt: .* tokens long"):
        score_audio.cues(sheet, tmp_path / "out", **SMALL)
    assert contents(tmp_path / "out") == {}


def test_two_processes_share_a_sheet(sheet, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*launcher, "-m", "score_audio", "cues", sheet, "--out", tmp_path / "out", *FLAGS]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (len(run.stdout.splitlines()), run.stderr.count("3 cues made")) == (3, 1)
    assert len(report(tmp_path / "out")) == len(list(tmp_path.glob("out/*.wav"))) == 4


@pytest.mark.host
def test_the_node_delivers_and_puts_each_cue_in_the_history(comfy):
    (comfy.base / "input/level.csv").write_text(SHEET.replace("rain falling", "rain on a cue"))
    widgets = {"sheet": "level.csv", "takes": 2, "seed": 0, "method": "Best-of-N"}
    widgets |= {"schedule": "quick", "folder": "level", "format": "auto", "sample_rate": "auto"}
    widgets |= {"set_loudness": False, "lufs": -23, "model": ["model", 0], "reward": ["mix", 0]}
    graph = search_graph("") | {"sampler": node("SCORE_CueSheet", **widgets)}
    graph["audition"]["inputs"]["takes"] = ["sampler", 0]
    del graph["sound"]
    last = shown(comfy.run(graph))
    assert (last["edit"]["loopRate"], last["hasOriginal"]) == (48_000, False)
    assert comfy.preview(last, last["takes"][0]).seconds == 0.6
    folder = comfy.base / "output/level"
    assert len(report(folder)) == 4
    prompts = [past["prompt"] for past in comfy.ask("/api/score/searches")[:3]]
    assert prompts == ["rain on a cue", "rain on a cue", "a dog barking"]
    before = contents(folder)
    calls, passes, outputs = cost(comfy, lambda: comfy.run(graph))
    assert (calls, passes, shown(outputs)["search"]) == (0, 0, last["search"])
    assert contents(folder) == before
    (comfy.base / "input/level.csv").write_text("name,prompt,lufs\na,rain,loud\n")
    assert 'Row 2, lufs: "loud" is not a number' in comfy.error(graph)
