"""What goes to a client holds nothing that the user did not choose to send."""

import errno
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import wavinfo
from support import ffmpeg
from support.comfy import ROOT
from support.files import save
from support.graphs import change, export_node, node, search_graph, shown
from support.toys import mixed, noise, toy_judges

import score_audio
from score_audio.audio.reading import read_origin
from score_audio.cue_sheets.receipts import Receipts
from score_audio.export import writer
from score_audio.export.aswg import element
from score_audio.export.metadata import read_record
from score_audio.runtime.database import INDEX
from score_audio.runtime.store import Store
from score_audio.settings import Delivery
from score_audio.takes.imported import rank_files

PRIVATE = "J. Rival-Client"
SMALL = {"model": "mini", "takes": 1, "steps": 2, "seconds": 0.5, "alpha": 1}


def holding(folder, text):
    files = (file for file in folder.rglob("*") if file.is_file())
    return [file.name for file in files if text.encode() in file.read_bytes()]


@pytest.mark.download
@pytest.mark.parametrize("trouble", ["a damaged store", "no store", "a full disk"])
def test_a_delivery_names_no_folder_and_the_user_is_still_told(trouble, tmp_path, monkeypatch):
    (home := tmp_path / PRIVATE).mkdir()
    (sheet := home / "level.csv").write_text("name,prompt\nRain,rain falling\n")
    monkeypatch.setenv("SCORE_AUDIO_STORE", str(store := home / "store"))
    if trouble == "a damaged store":
        store.mkdir()
        (store / INDEX).write_bytes(b"no database" * 1000)
    elif trouble == "no store":
        store.touch()
    else:

        def full(*_):
            raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(writer, "write_audio", full)
    like = save(home / "reference.wav", noise())
    delivered = score_audio.cues(sheet, home / "out", like=like, **SMALL)
    assert any(PRIVATE in text for text in [*delivered.notes, *delivered.failed.values()])
    assert holding(home / "out", "Rival") == []
    assert ("Failed" in delivered.report.read_text("utf-8")) == (trouble == "a full disk")


def test_paths_that_0_3_0_wrote_into_a_receipt_are_taken_out(tmp_path):
    notes = ["Only 1 variation.", f"Delete the old one, C:\\Users\\{PRIVATE}."]
    receipt = {"files": {}, "notes": notes, "error": f"No /home/{PRIVATE}", "search": None}
    (tmp_path / ".cues").mkdir()
    (tmp_path / ".cues/a.json").write_text(json.dumps({"version": 1, "receipt": receipt}))
    assert Receipts(tmp_path).read("a").notes == notes[:1]
    assert holding(tmp_path, "Rival") == []


def exported(file, encoding):
    takes = rank_files([file], "rain", mixed(toy_judges()), True, Store(), print)
    return next(writer.export(takes, takes.usable, file.parent / "out", Delivery(encoding)))


@pytest.mark.parametrize("encoding", ["auto", "flac16", "wav16"])
@pytest.mark.parametrize("suffix", ["flac", "wav", "aiff"])
def test_a_workflow_in_the_users_own_file_is_not_passed_on(suffix, encoding, tmp_path):
    graph = json.dumps({"1": {"class_type": "Note", "inputs": {"text": PRIVATE}}})
    workflow = json.dumps({"state": {"lastNodeId": 1}, "nodes": [PRIVATE]})
    tags = {"prompt": graph, "workflow": workflow, "title": "Mine"}
    tags["comment"] = json.dumps({"prompt": graph})  # as video packs write it
    options = [part for name, text in tags.items() for part in ("-metadata", f"{name}={text}")]
    options += ["-write_id3v2", "1"] * (suffix == "aiff")
    file = ffmpeg.convert(save(tmp_path / "plain.wav", noise()), tmp_path / f"a.{suffix}", *options)
    assert holding(tmp_path, PRIVATE) == [file.name]
    assert read_origin(exported(file, encoding)).tags["title"] == "Mine"
    assert holding(tmp_path, PRIVATE) == [file.name]


def test_the_scores_in_a_description_of_0_3_0_are_not_passed_on(tmp_path):
    file = Path(shutil.copy(ROOT / "tests/fixtures/version-3/take.wav", tmp_path))
    assert wavinfo.WavInfoReader(file).bext.description.startswith("rain [CLAP")
    info = wavinfo.WavInfoReader(again := exported(file, "wav16"))
    assert (info.bext.description, info.ixml.raw_xml.findtext("NOTE")) == ("rain", "rain")
    assert read_origin(exported(file, "flac16")).tags["comment"] == "rain"
    assert read_record(again)["scores"]


def test_any_text_makes_valid_xml():
    assert ElementTree.fromstring(element("NOTE", "a\x1b<b>\udce9&")).text == "a <b> &"


@pytest.mark.host
def test_a_flac_holds_the_workflow_only_while_export_takes_says_so(comfy):
    graph = search_graph("rain to send", takes=1)
    graph["export"] = export_node(format="FLAC 16-bit", folder="sent")
    graph["audition"]["_meta"] = {"title": PRIVATE}
    folder = comfy.base / "output/sent"
    with_it = comfy.run(change(graph, "export", embed_workflow=True))["export"]["audio"]
    outputs = comfy.run(graph)
    settings = {"folder": "sent/panel", "format": "FLAC 16-bit", "sample_rate": "auto"}
    order = {"takes": ["0:0"], "settings": settings | {"set_loudness": False, "lufs": -23}}
    comfy.ask(f"/api/score/searches/{shown(outputs)['search']}/export", order)
    assert len(list(folder.rglob("*.flac"))) == 3
    assert holding(folder, PRIVATE) == [with_it[0]["filename"]]
    assert holding(folder, comfy.base.name) == []


@pytest.mark.host
def test_a_nodes_error_names_no_folder(comfy):
    (comfy.base / "input/unreadable.wav").write_text("no audio")
    (comfy.base / "output").mkdir(exist_ok=True)
    (comfy.base / "output/taken").touch()
    graph = search_graph("rain to send", takes=1)
    reference = {"file": node("SCORE_LoadRecordings", path="unreadable.wav")}
    reference["play"] = node("PreviewAudio", audio=["file", 0])
    assert comfy.error(reference).startswith("unreadable.wav cannot be read")
    told = comfy.error(graph | {"export": export_node(folder="taken")})
    assert told.replace("\\", "/").startswith("Could not write to output/taken:")
