"""The nodes in a real ComfyUI server."""

import json
import re
import shutil

import pytest
import soundfile
import torch
from support.comfy import ROOT, wait_for
from support.graphs import (
    capture,
    change,
    cost,
    export_node,
    node,
    pick_of,
    search_graph,
    shown,
)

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
    gain = float(best["waveform"].norm() / preview.samples.norm())  # it is levelled after its fades
    assert gain == pytest.approx(1, abs=0.01)
    torch.testing.assert_close(best["waveform"][0], gain * preview.samples, atol=1e-4, rtol=0)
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
    founders = min(3, sum(take["round"] == 0 for take in first["takes"]))
    assert 2 <= len(variations) == len(outputs["export"]["audio"]) <= founders
    likeness = torch.cosine_similarity(variations[0]["waveform"], picked["waveform"], -1)
    assert float(likeness) == pytest.approx(1)  # at the level of its set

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
    (free,) = shown(comfy.run(graph))["takes"]
    follow = node("SCORE_FollowTiming", hits="0.3", steer="controlnet", sound=["sound", 0])
    timed = change(graph | {"follow": follow}, "sampler", sound=["follow", 0])
    (steered,) = shown(comfy.run(timed))["takes"]
    assert free["seconds"] == steered["seconds"] == 1
    assert free["waveform"] != steered["waveform"]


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
