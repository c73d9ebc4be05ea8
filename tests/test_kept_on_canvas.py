"""The take store in a real ComfyUI."""

import json
import urllib.error

import pytest
import torch
from support.comfy import ROOT, start_comfy
from support.files import save
from support.graphs import capture, change, cost, export_node, node, pick_of, search_graph, shown
from support.toys import noise

import score_audio
from score_audio.audio.reading import read_origin
from score_audio.cli import main
from score_audio.export.metadata import read_record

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
        starred = {"takes": ["0:0"], "starred": True}  # before any run
        assert "0:0" in comfy.ask(f"/api/score/searches/{first['search']}/stars", starred)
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
    graph = change(search_graph("a chainsaw cutting wood"), "sound", schedule="quick")
    comfy.run(graph)
    assert score_audio.generate("a chainsaw cutting wood", **options).denoiser_calls == 0
    score_audio.generate("a chainsaw cutting wood", **options, seed=1)
    graph = change(graph, "sampler", seed=1)
    assert cost(comfy, lambda: comfy.run(graph))[:2] == (0, 0)

    assert main(["store", "clear"]) == 0
    calls, _, outputs = cost(comfy, lambda: comfy.run(graph | {"export": export_node()}))
    assert (calls, len(outputs["export"]["audio"])) == (3 * 7, 1)


def refusal(comfy, *request):
    try:
        return comfy.fetch(*request).decode()
    except urllib.error.HTTPError as error:
        return error.code


def order(take="0:0", **settings):
    usual = {"folder": "panel", "format": "auto", "sample_rate": "auto", "set_loudness": False}
    return {"takes": [take], "settings": usual | {"lufs": -23} | settings}


def test_the_routes_serve_only_the_store_and_write_only_inside_the_output_folder(comfy):
    result = shown(comfy.run(search_graph("a person sneezing", takes=1)))
    route, before = f"/api/score/searches/{result['search']}", set(comfy.base.rglob("*.wav"))
    for request, answer in [
        ((f"{route}/export", order(folder="../up")), "not a folder inside the output folder"),
        ((f"{route}/export", order(folder=str(comfy.base))), "not a folder inside"),
        ((f"{route}/export", order(format="mp3")), "Choose a format"),
        ((f"{route}/export", order(set_loudness=True, lufs=5)), "from -60 to 0"),
        ((f"{route}/export", order() | {"alphas": {"mix": 2}}), "from 0 to 1"),
        ((f"{route}/export", order("0:9")), "404"),
        ((f"{route}/stars", [1]), "malformed"),
        (("/api/score/match", {"graph": {}, "panel": "1"}), "malformed"),
        ((f"/api/score/searches/{0:016}-{0:016}",), "404"),
        (("/api/score/searches/index.sqlite",), "404"),
        (("/userdata/..%2F__score_audio%2Findex.sqlite",), "40"),
    ]:
        assert answer in str(refusal(comfy, *request))
    assert set(comfy.base.rglob("*.wav")) == before
    damaged = change(search_graph("rain"), "audition", pick="{")
    assert "pick is damaged" in json.dumps(comfy.ask("/prompt", {"prompt": damaged})["node_errors"])


def test_export_claims_only_files_that_are_there_and_makes_no_duplicates(comfy):
    graph = search_graph("a clock ticking loudly") | {"export": export_node(folder="once")}
    folder = comfy.base / "output/once"

    def exported(**changes):
        listed = comfy.run(change(graph, "export", **changes))["export"]["audio"]
        assert all((folder / file["filename"]).is_file() for file in listed)
        return len(list(folder.iterdir()))

    assert [exported(), exported(), exported(which="all takes"), exported()] == [1, 1, 3, 3]
    min(folder.iterdir()).rename(comfy.base / "moved.wav")
    assert [exported(), exported(sample_rate="44100")] == [3, 4]
    result = shown(comfy.run(graph))
    same = order(folder="once", format="WAV 24-bit", sample_rate="48000")
    told = comfy.ask(f"/api/score/searches/{result['search']}/export", same)["told"]
    assert (told.startswith("Already saved: output/once/"), exported()) == (True, 4)


def test_export_gives_the_pick_under_a_new_seed_and_refuses_if_it_is_lost(comfy):
    first = shown(comfy.run(graph := search_graph("a helicopter far away")))
    graph = change(graph, "audition", pick=pick_of(first, first["takes"][1]))
    graph = change(graph, "sampler", seed=9) | {
        "export": export_node(folder="seeds", format="FLAC 16-bit", embed_workflow=True)
    }
    (saved,) = comfy.run(graph)["export"]["audio"]
    record = read_record(file := comfy.base / "output/seeds" / saved["filename"])
    assert json.loads(read_origin(file).tags["prompt"])["sampler"]["inputs"]["seed"] == 0
    assert (record["take"], record["number"], record["search"]["seed"]) == ("0:1", 2, 0)
    elsewhere = pick_of(first | {"search": f"{0:016}-{0:016}"}, first["takes"][1])
    assert "nothing was saved" in comfy.error(change(graph, "audition", pick=elsewhere))


@pytest.mark.edit
def test_a_graph_matches_its_search_until_what_decides_its_takes_changes(comfy):
    def matches(graph, panel):
        return bool(comfy.ask("/api/score/match", {"graph": graph, "panel": panel}))

    save(comfy.base / "input/matched/a.wav", noise(0.5))
    graph, mode = search_graph("a rooster twice", takes=2), {"mode": "vary", "mode.strength": 0.5}
    ranking = {"clips.audio0": ["files", 0], "reward": ["mix", 0], "loudness": "matched"}
    graph |= {
        "edit": node("SCORE_EditSound", sound=["sound", 0], source=["audition", 0], **mode),
        "again": change(graph, "sampler", sound=["edit", 0])["sampler"],
        "varied": node("SCORE_AuditionTakes", takes=["again", 2], variations=1, pick=""),
        "files": node("SCORE_LoadRecordings", path="matched/"),
        "rank": node("SCORE_RankAudio", **ranking, prompt="rain"),
        "ranked": node("SCORE_AuditionTakes", takes=["rank", 1], variations=1, pick=""),
    }
    comfy.run(graph)
    save(comfy.base / "input/elsewhere.wav", noise(0.5))
    for changed, wanted in [
        (graph, [True, True, True]),
        (change(graph, "sampler", batch_size=1), [True, True, True]),
        (change(graph, "mix", alpha=0.9), [True, False, True]),  # it chooses what is varied
        (change(graph, "sampler", seed=1), [False, False, True]),
    ]:
        assert [matches(changed, panel) for panel in ("audition", "varied", "ranked")] == wanted
    save(comfy.base / "input/matched/b.wav", noise(0.5))
    assert not matches(graph, "ranked")


def test_each_user_has_their_own_takes_and_metadata_can_be_turned_off(tmp_path):
    graph = search_graph("a secret", takes=1)
    graph["export"] = export_node(format="FLAC 16-bit", embed_workflow=True)
    with start_comfy(tmp_path, "--multi-user", "--disable-metadata") as comfy:
        first, second = (comfy.ask("/users", {"username": name}) for name in ("one", "two"))
        outputs = comfy.run(graph, first)
        route = f"/api/score/searches/{shown(outputs)['search']}"
        assert comfy.ask(f"{route}/stars", {"takes": ["0:0"], "starred": True}, first) == ["0:0"]
        assert comfy.ask(f"{route}?user={first}")["prompt"] == "a secret"
        assert comfy.ask("/api/score/searches", None, second) == []
        refusals = [refusal(comfy, route, None, user) for user in (second, "other", None)]
        assert refusals == [404, 403, 403]
        comfy.run(graph, second)  # the host's cache is shared
        assert [s["picks"] for s in comfy.ask("/api/score/searches", None, second)] == [{}]
        comfy.ask(f"{route}/export", order(format="FLAC 16-bit", embed_workflow=True), first)
    tags = [set(read_origin(file).tags) for file in tmp_path.glob("output/**/*.flac")]
    assert [each & {"title", "prompt", "workflow"} for each in tags] == [{"title"}] * 3
