"""The take store in a real ComfyUI."""

import json
import urllib.error

import pytest
import torch
from support.comfy import ROOT, start_comfy
from support.graphs import capture, change, cost, export_node, node, pick_of, search_graph, shown

import score_audio
from score_audio.cli import main

pytestmark = pytest.mark.host


def test_takes_and_a_pick_outlive_other_prompts_and_a_restart_through_any_node(tmp_path):
    graph = change(search_graph("rain falling", method="Refine", takes=6), "mix", alpha=0.0)
    graph = change(graph, "audition", takes=["between", 0])
    graph["between"] = node("ProbeBetween", takes=["sampler", 2])
    saved = (ROOT / "tests/fixtures/version-2/picks.jsonl").read_text().splitlines()
    native = change(json.loads(saved[-1])["graph"], "audition", pick="")
    (loader,) = [name for name, n in native.items() if n["class_type"] == "ProbeStableAudio"]
    native[loader] = node("ProbeFromFile", file="sa3.safetensors")
    (weights := tmp_path / "models/checkpoints/sa3.safetensors").parent.mkdir(parents=True)
    weights.write_text("first")
    other = change(native, loader, file="same.safetensors")
    weights.with_name("same.safetensors").write_text("same")

    with start_comfy(tmp_path) as comfy:
        first = shown(comfy.run(graph))
        picked = change(graph, "audition", pick=pick_of(first, first["takes"][-1]))
        _, (heard,) = capture(comfy, picked, audio=["audition", 0])
        before = [shown(comfy.run(each)) for each in (native, other)]
    weights.write_text("tuned")
    with start_comfy(tmp_path) as comfy:  # the first was killed
        asked = {"search": first["search"], "take": "0:0", "picked": True}
        assert comfy.ask("/api/score/pick", asked) == {"kept": True}  # before any run
        *work, outputs = cost(comfy, lambda: comfy.run(graph))
        assert (work, shown(outputs)) == ([0, 0], first)
        picked = change(picked, "mix", alpha=1.0)
        *work, (outputs, (again,)) = cost(
            comfy, lambda: capture(comfy, picked, audio=["audition", 0])
        )
        assert (work, shown(outputs)["takes"]) == ([0, 0], first["takes"])
        assert torch.equal(again["waveform"], heard["waveform"])
        assert not shown(comfy.run(change(picked, "audition", pick="")))["recalled"]

        for each, then, is_changed in zip((native, other), before, (True, False), strict=True):
            _, scored, outputs = cost(comfy, lambda each=each: comfy.run(each))
            assert (scored > 0, shown(outputs)["sound"]) == (is_changed, then["sound"])


def test_the_canvas_shares_its_store_and_recovers_when_that_is_cleared(comfy, monkeypatch):
    monkeypatch.setenv("SCORE_AUDIO_STORE", str(comfy.store))
    options = {"model": "mini", "takes": 3, "method": "best-of-n", "seconds": 1, "steps": 4}
    graph = search_graph("a chainsaw cutting wood")
    comfy.run(graph)
    assert score_audio.generate("a chainsaw cutting wood", **options).denoiser_calls == 0
    score_audio.generate("a chainsaw cutting wood", **options, seed=1)
    graph = change(graph, "sampler", seed=1)
    assert cost(comfy, lambda: comfy.run(graph))[:2] == (0, 0)

    assert main(["store", "clear"]) == 0
    calls, _, outputs = cost(comfy, lambda: comfy.run(graph | {"export": export_node()}))
    assert (calls, len(outputs["export"]["audio"])) == (3 * 8, 1)


def test_the_pick_route_marks_only_stored_takes_and_the_store_is_not_served(comfy):
    result = shown(comfy.run(search_graph("a person sneezing", takes=1)))
    pick = {"search": result["search"], "take": "0:0", "picked": True}
    assert comfy.ask("/api/score/pick", pick) == {"kept": True}
    assert comfy.ask("/api/score/pick", pick | {"take": "0:9"}) == {"kept": False}
    for wrong in (pick | {"search": "../x"}, pick | {"take": 3}, {}, [pick]):
        assert comfy.fetch("/api/score/pick", wrong) == b"Give search, take and picked."
    with pytest.raises(urllib.error.HTTPError, match=r"40[34]"):
        comfy.fetch("/userdata/..%2F__score_audio%2Findex.sqlite")
    damaged = change(search_graph("rain"), "audition", pick="{")
    assert "pick is damaged" in json.dumps(comfy.ask("/prompt", {"prompt": damaged})["node_errors"])
