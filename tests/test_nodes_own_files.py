"""The user's own recordings through the nodes, in a real ComfyUI server."""

import json
from pathlib import Path

import pytest
import soundfile
import torch
from support.files import field_recording, save
from support.graphs import (
    capture,
    change,
    cost,
    export_node,
    node,
    pick_of,
    rewards,
    search_graph,
    shown,
)
from support.toys import noise, tone

from score_audio.audio.reading import read_audio
from score_audio.export.metadata import read_record

pytestmark = pytest.mark.host


@pytest.mark.edit
def test_a_picked_edit_stays_itself_when_its_source_file_changes(comfy):
    graph = change(search_graph("rain falling"), "sampler", sound=["edit", 0])
    mode = {"mode": "replace", "mode.start": 1, "mode.end": 1.3, "mode.old_level": False}
    graph |= {
        "file": node("LoadAudio", audio="flawed.wav"),
        "edit": node("SCORE_EditSound", sound=["sound", 0], source=["file", 0], **mode),
    }
    for seed in (0, 1):
        path = comfy.base / "input/flawed.wav"
        soundfile.write(path, noise(12, seed=seed, channels=2).samples.T, 48_000, "FLOAT")
        outputs, (audio,) = capture(comfy, graph, audio=["audition", 0])
        result = shown(outputs)
        assert (len(result["takes"]), bool(result["picked"])) == (3, seed == 1)
        assert result["takes"][0]["seconds"] == 1  # the preview is the edit in its surroundings
        first = noise(12, channels=2).samples
        assert torch.equal(audio["waveform"][0, :, 64_000:], first[:, 64_000:])
        graph = change(graph, "audition", pick=pick_of(result, result["takes"][2]))
    assert "outside the source audio" in comfy.error(change(graph, "edit", **{"mode.end": 13}))


@pytest.mark.edit
def test_a_recording_keeps_its_name_and_metadata_through_two_repairs(comfy):
    source = field_recording(comfy.base / "input/day 1/SC12.wav", noise(2, channels=2))
    mode = {"mode": "replace", "mode.start": 0.3, "mode.end": 0.5, "mode.old_level": False}
    graph = change(search_graph("rain falling", takes=1), "sampler", sound=["edit", 0])
    graph = change(graph, "sound", seconds=0, steps=0, guidance=0, rescale=-1)
    later = mode | {"mode.start": 1.3, "mode.end": 1.5, "mode.level": -30, "mode.channels": "R"}
    graph |= {
        "file": node("SCORE_LoadRecordings", path="day 1/SC12.wav"),
        "edit": node("SCORE_EditSound", sound=["sound", 0], source=["file", 0], **mode),
        "second": node("SCORE_EditSound", sound=["sound", 0], source=["audition", 0], **later),
        "again": change(graph, "sampler", sound=["second", 0])["sampler"],
        "export": export_node(takes=["again", 2], format="auto", sample_rate="auto", folder="own"),
    }
    (saved,) = comfy.run(graph)["export"]["audio"]
    old, new = read_audio(source), read_audio(file := comfy.base / "output/own" / saved["filename"])
    assert (file.name, new.origin.encoding, new.origin.tags) == (
        "SC12_01.wav",
        "wav16",
        old.origin.tags,
    )
    changed = (old.samples != new.samples).unflatten(1, (2, -1)).any(2)
    assert changed.tolist() == [[True, False], [True, True]]
    assert {"seconds": 2, "steps": 20, "guidance": 3}.items() <= read_record(file)["recipe"].items()

    graph = change(change(graph, "export", format="FLAC 16-bit"), "second", **{"mode.end": 1.6})
    calls, _, message = cost(comfy, lambda: comfy.error(graph))
    assert (calls, "no place for loop points" in message) == (0, True)


def test_a_folder_is_ranked_by_name_and_its_winner_exported_as_it_was(comfy):
    folder = comfy.base / "input/library"
    files = [
        save(folder / name, noise(0.5, 44_100, seed))
        for seed, name in enumerate(["a.flac", "deep/b.aiff"])
    ]
    (folder / "bad.m4a").write_text("hello")
    wires = {"clips.audio1": ["files", 0], "clips.audio2": ["nothing", 0]}  # the first is muted
    graph = rewards() | {
        "files": node("SCORE_LoadRecordings", path="library/"),
        "nothing": node("ProbeNoAudio"),
        "rank": node(
            "SCORE_RankAudio", **wires, reward=["mix", 0], prompt="rain", loudness="matched"
        ),
        "audition": node("SCORE_AuditionTakes", takes=["rank", 1], variations=1, pick=""),
        "export": export_node(which="all takes", format="auto", sample_rate="auto", folder="best"),
    }
    result = shown(comfy.run(graph))
    assert [take["name"] for take in result["takes"]] == ["a", "b"]
    assert "audio2 carries no sound" in result["remarks"][0]
    assert result["remarks"][1].startswith(f"Skipped: {Path('library/bad.m4a')} cannot be read")
    for file in files:
        assert read_audio(comfy.base / "output/best" / file.name).samples.equal(
            read_audio(file).samples
        )

    save(folder / "c.wav", noise(0.5, seed=5))
    _, scored, outputs = cost(comfy, lambda: comfy.run(graph))
    assert (scored, len(shown(outputs)["takes"])) == (2, 3)
    (folder / "bad.m4a").unlink()
    played = comfy.run({"files": graph["files"], "play": node("PreviewAudio", audio=["files", 0])})
    assert len(played["play"]["audio"]) == 3


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("(choose a file or folder)", "No file is chosen"),
        ("lost.wav", "has no"),
        ("../user", "outside"),
        ("/", "outside"),
    ],
)
def test_load_recordings_says_what_is_wrong_before_the_run(comfy, path, message):
    graph = {
        "file": node("SCORE_LoadRecordings", path=path),
        "play": node("PreviewAudio", audio=["file", 0]),
    }
    assert message in json.dumps(comfy.ask("/prompt", {"prompt": graph})["node_errors"])


def test_rank_audio_leaves_mixed_recordings_untouched(comfy):
    clips = [noise(0.5, 44_100, channels=2).scaled(0.1), tone(seconds=0.2, rate=8000), tone(peak=0)]
    graph = rewards()
    for index, clip in enumerate(clips):
        soundfile.write(
            comfy.base / f"input/{index}.wav", clip.samples.T, clip.sample_rate, "FLOAT"
        )
        graph[f"file{index}"] = node("LoadAudio", audio=f"{index}.wav")
    wires = {f"clips.audio{index}": [f"file{index}", 0] for index in range(3)}
    graph["rank"] = node(
        "SCORE_RankAudio", **wires, reward=["mix", 0], prompt="rain falling", loudness="matched"
    )
    graph["audition"] = node("SCORE_AuditionTakes", takes=["rank", 1], variations=2, pick="")
    outputs, both = capture(comfy, graph, both=["audition", 1])
    listed = [(take["name"], take["rejection"]) for take in shown(outputs)["takes"]]
    assert listed == [("0", None), ("1", None), ("2", "silent")]
    exported = comfy.run(graph | {"export": export_node(which="all takes", folder="named")})
    assert {file["filename"] for file in exported["export"]["audio"]} == {"0.wav", "1.wav"}
    by_rate = {audio["sample_rate"]: audio["waveform"][0] for audio in both}
    assert all(torch.equal(by_rate[clip.sample_rate], clip.samples) for clip in clips[:2])
    assert cost(comfy, lambda: comfy.run(change(graph, "mix", alpha=0.9)))[1] == 0

    # A list of audio, and a batch.
    graph["batch"] = node("ProbeBatch", audio=["file0", 0])
    graph["again"] = node(
        "SCORE_RankAudio",
        **{"clips.audio0": ["audition", 1], "clips.audio1": ["batch", 0]},
        reward=["clap", 0],
        prompt="rain falling",
        loudness="matched",
    )
    graph["second"] = node("SCORE_AuditionTakes", takes=["again", 1], variations=1, pick="")
    names = [take["name"] for take in comfy.run(graph)["second"]["score_takes"][0]["takes"]]
    assert (sorted(names[:2]), names[2:]) == (["0", "1"], ["audio1 (1)", "audio1 (2)"])
