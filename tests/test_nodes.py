"""The nodes in a real ComfyUI server."""

import json
import re
import shutil
from pathlib import Path

import pytest
import soundfile
import torch
from support.comfy import ROOT, wait_for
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
from score_audio.rewards.calibration import Calibration, Measured

pytestmark = pytest.mark.host


def unload(comfy, **more):
    comfy.ask("/free", {"unload_models": True, **more})
    wait_for(lambda: not comfy.ask("/score-probe/pending"), 60)


def free(comfy):
    unload(comfy, free_memory=True)
    wait_for(lambda: comfy.ask("/score-probe?alive")["alive"] == [], 60)


def test_the_pack_loads_without_its_heavy_libraries(comfy):
    assert comfy.at_start["imported"] == comfy.at_start["loaded"] == []
    assert re.search(
        r"seconds: \S+SCORE", comfy.log()
    )  # a failed import is marked before the colon


def test_every_node_has_tooltips_and_a_help_page(comfy):
    nodes = {k: v for k, v in comfy.ask("/object_info").items() if k.startswith("SCORE_")}
    assert set(nodes) == {page.stem for page in (ROOT / "web/docs").iterdir()}
    for name, info in nodes.items():
        page = comfy.fetch(f"/extensions/SCORE/docs/{name}.md").decode()
        assert info["category"] == "audio/SCORE"
        assert info["description"]
        assert all(info["output_tooltips"])
        for input_name, (_, options) in (
            info["input"]["required"] | info["input"].get("optional", {})
        ).items():
            assert options["tooltip"]
            assert f"`{input_name}`" in page
    assert nodes["SCORE_CompositeReward"]["input"]["required"]["alpha"][1]["display"] == "slider"


def test_a_new_alpha_is_free_and_more_takes_cost_only_the_new_ones(comfy):
    graph = search_graph("a dog barking")
    assert cost(comfy, lambda: comfy.run(graph))[0] == 3 * 8
    graph = change(graph, "mix", alpha=1.0)
    calls, scoring, (outputs, (best,), (heard,)) = cost(
        comfy, lambda: capture(comfy, graph, best=["sampler", 0], heard=["audition", 0])
    )
    assert (calls, scoring) == (0, 0)
    winner = max(shown(outputs)["takes"], key=lambda take: take["scores"]["clap"])
    assert torch.equal(best["waveform"], heard["waveform"])
    preview = comfy.preview(shown(outputs), winner)
    torch.testing.assert_close(best["waveform"][0], preview.samples, atol=1e-4, rtol=0)
    assert cost(comfy, lambda: comfy.run(change(graph, "sampler", takes=4)))[:2] == (8, 2)


def test_sample_and_decode_agree_with_the_sampler_and_feed_core_nodes(comfy):
    decode = {"sound": ["sound", 0], "loudness": "matched"}
    graph = change(search_graph("rain falling", method="naive"), "sound", seconds=0.75) | {
        "plain": node("SCORE_SampleSound", sound=["sound", 0], seed=0),
        "decoded": node("SCORE_DecodeSound", latent=["plain", 0], **decode),
        "redecoded": node("SCORE_DecodeSound", latent=["sampler", 1], **decode),
        "joined": node(
            "AudioConcat", audio1=["decoded", 0], audio2=["audition", 0], direction="after"
        ),
        "preview": node("PreviewAudio", audio=["joined", 0]),
        "frames": node("EmptyImage", width=64, height=64, batch_size=6, color=0),
        "video": node("CreateVideo", images=["frames", 0], fps=8, audio=["sampler", 0]),
        "saved": node(
            "SaveVideo",
            video=["video", 0],
            filename_prefix="video/test",
            format="auto",
            codec="auto",
        ),
    }
    outputs, (a,), (b,), (c,) = capture(
        comfy, graph, a=["sampler", 0], b=["decoded", 0], c=["redecoded", 0]
    )
    assert a["waveform"].shape == (1, 1, 18_000)
    assert torch.equal(a["waveform"], b["waveform"])
    assert torch.equal(a["waveform"], c["waveform"])
    assert (
        soundfile.info(comfy.base / "temp" / outputs["preview"]["audio"][0]["filename"]).duration
        == 1.5
    )
    assert b"mp4a" in next((comfy.base / "output/video").iterdir()).read_bytes()


def test_cancel_stops_a_search_and_the_next_run_is_right(comfy):
    graph = change(search_graph("sea waves", takes=2, batch_size=1), "sound", steps=200, seconds=10)
    before = comfy.probe()["denoiser"]
    prompt_id = comfy.queue(graph)
    wait_for(lambda: comfy.probe()["denoiser"] > before)
    assert "T5EncoderModel" not in comfy.ask("/score-probe?alive")["alive"]
    comfy.ask("/interrupt", {})
    at_cancel = comfy.probe()["denoiser"]
    assert comfy.finish(prompt_id)["status"]["messages"][-1][0] == "execution_interrupted"
    assert comfy.probe()["denoiser"] - at_cancel <= 2  # the step that was under way
    assert len(shown(comfy.run(change(graph, "sound", steps=2)))["takes"]) == 2


def test_the_host_can_unload_and_free_every_model(comfy):
    free(comfy)
    comfy.run(search_graph("a clock ticking", takes=1))
    assert comfy.probe()["loaded"] == ["AudioboxNetwork", "ClapNetwork", "MelCodec", "Transformer"]
    unload(comfy)
    wait_for(lambda: comfy.probe()["loaded"] == [], 60)
    assert len(shown(comfy.run(search_graph("a clock ticking", takes=2)))["takes"]) == 2
    assert "Transformer" in comfy.ask("/score-probe?alive")["alive"]
    free(comfy)


def test_a_picked_child_comes_out_under_any_alpha_with_no_new_search(comfy):
    graph = change(search_graph("a rooster crowing", takes=4, method="EvoSearch"), "mix", alpha=0.0)
    graph["export"] = export_node(folder="picked", format="WAV float", sample_rate="keep")
    first = shown(comfy.run(graph))
    child = first["takes"][-1]
    graph = change(change(graph, "audition", pick=pick_of(first, child)), "mix", alpha=1.0)
    calls, scoring, (outputs, (picked,)) = cost(
        comfy, lambda: capture(comfy, graph, picked=["audition", 0])
    )
    assert (calls, scoring, shown(outputs)["recalled"]) == (0, 0, True)
    assert [take["id"] for take in shown(outputs)["takes"]] == [
        take["id"] for take in first["takes"]
    ]
    assert (
        read_record(comfy.base / "output/picked" / outputs["export"]["audio"][0]["filename"])[
            "take"
        ]
        == child["id"]
    )

    three = change(change(graph, "audition", variations=3), "export", which="variations")
    outputs, variations = capture(comfy, three, variations=["audition", 1])
    assert (len(variations), len(outputs["export"]["audio"])) == (3, 3)
    assert torch.equal(variations[0]["waveform"], picked["waveform"])

    free(comfy)  # as when RAM runs low
    calls, scoring, (outputs, (rebuilt,)) = cost(
        comfy, lambda: capture(comfy, graph, picked=["audition", 0])
    )
    assert (calls, scoring, len(shown(outputs)["takes"])) == (0, 0, len(first["takes"]))
    assert torch.equal(rebuilt["waveform"], picked["waveform"])

    outputs, (kept,) = capture(
        comfy, change(graph, "sampler", method="Best-of-N", takes=2), picked=["audition", 0]
    )
    assert (len(shown(outputs)["takes"]), shown(outputs)["picked"][0]) == (2, first["search"])
    assert torch.equal(kept["waveform"], picked["waveform"])


@pytest.mark.edit
def test_a_picked_take_is_varied_and_alpha_stays_free_in_both_searches(comfy):
    graph = search_graph("a dog barking", seed=11)
    first = shown(comfy.run(graph))
    graph = change(graph, "audition", pick=pick_of(first, first["takes"][1]))
    mode = {"mode": "vary", "mode.strength": 0.7}
    graph |= {
        "edit": node("SCORE_EditSound", sound=["sound", 0], source=["audition", 0], **mode),
        "again": change(graph, "sampler", sound=["edit", 0])["sampler"],
        "varied": node("SCORE_AuditionTakes", takes=["again", 2], variations=1, pick=""),
    }
    assert 0 < cost(comfy, lambda: comfy.run(graph))[0] < 3 * 8
    *costs, outputs = cost(comfy, lambda: comfy.run(change(graph, "mix", alpha=0.9)))
    assert costs == [0, 0]

    (varied,) = outputs["varied"]["score_takes"]
    free(comfy)
    graph = change(graph, "varied", pick=pick_of(varied, varied["takes"][2]))
    *costs, outputs = cost(comfy, lambda: comfy.run(graph))
    (again,) = outputs["varied"]["score_takes"]
    assert (costs, again["picked"][1], again["takes"]) == ([0, 0], "11:2", varied["takes"])


@pytest.mark.edit
def test_a_take_that_another_node_has_changed_is_edited_anew(comfy):
    graph = search_graph("a baby crying", takes=1)
    mode = {"mode": "vary", "mode.strength": 0.7}
    graph |= {
        "slowed": node("ProbeSlowed", audio=["sampler", 0]),
        "edit": node("SCORE_EditSound", sound=["sound", 0], source=["sampler", 0], **mode),
        "again": change(graph, "sampler", sound=["edit", 0])["sampler"],
    }
    for source, seconds in (("sampler", 1), ("slowed", 2)):
        _, (audio,) = capture(comfy, change(graph, "edit", source=[source, 0]), audio=["again", 0])
        assert audio["waveform"].shape[-1] == seconds * audio["sample_rate"]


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


def test_files_in_the_model_folders_are_offered_and_load(comfy, checkpoint):
    shutil.copytree(
        checkpoint("tiny").parents[2], comfy.base / "models/ezaudio", dirs_exist_ok=True
    )
    shutil.copytree(
        ROOT / "score_audio/mini/clap", comfy.base / "models/clap/mine", dirs_exist_ok=True
    )
    options = comfy.ask("/object_info/SCORE_LoadEzAudio")["SCORE_LoadEzAudio"]["input"]["required"][
        "model"
    ][1]["options"]
    assert options == ["EzAudio-L", "EzAudio-XL", "mini-2", "mini", "ckpts/s3/ezaudio_s3_tiny.pt"]
    graph = change(
        change(search_graph("rain", takes=1), "model", model=options[-1]),
        "clap",
        checkpoint="mine/",
    )
    assert shown(comfy.run(graph))["takes"][0]["seconds"] == 1


def test_statistics_from_typed_values_and_from_a_file_that_changes(comfy, mini_clap):
    file = comfy.base / "models/score_statistics/mine.json"
    file.parent.mkdir()
    graph = change(
        search_graph("a fire crackling", takes=1),
        "z_clap",
        **{"statistics": "calibration file", "statistics.file": "mine.json"},
    )
    graph = change(
        graph,
        "z_pq",
        **{"statistics": "typed values", "statistics.mean": 5.0, "statistics.std": 2.0},
    )
    for std in (0.5, 0.25):
        file.write_text(
            Calibration(
                True, 9, {"clap": Measured(0.1, std, "mini", mini_clap.fingerprint)}
            ).to_json()
        )
        (take,) = shown(comfy.run(graph))["takes"]
        assert take["parts"] == pytest.approx(
            [(take["scores"]["clap"] - 0.1) / std, (take["scores"]["pq"] - 5) / 2]
        )
    assert "loudness" in comfy.error(change(graph, "sampler", loudness="as generated"))


def test_rewards_wired_straight_into_the_mix_are_standardized(comfy):
    graph = search_graph("sea waves")
    straight = change(graph, "mix", prompt_match=["clap", 0], quality=["pq", 0])
    assert shown(comfy.run(straight))["takes"] == shown(comfy.run(graph))["takes"]


def test_mistakes_get_messages(comfy):
    graph = search_graph("a helicopter flying", takes=4, method="EvoSearch")
    assert "only English" in comfy.error(change(graph, "sound", prompt="下雨的声音"))
    assert "Best-of-N" in comfy.error(change(graph, "sampler", takes=3))
    assert "such as 0.5, 0.75" in comfy.error(
        change(graph, "sampler", **{"method.levels": "0,5; 0,75"})
    )
    assert "Shorten" in comfy.error(change(graph, "sound", prompt="rain " * 90))
    refused = comfy.ask("/prompt", {"prompt": change(graph, "sound", prompt=" ")})
    assert "prompt is empty" in json.dumps(refused["node_errors"])
