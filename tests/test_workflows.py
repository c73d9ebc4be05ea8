"""Every shipped workflow, loaded in the real frontend and run by the real server."""

import json
from pathlib import Path

import pytest
import soundfile
from support.browser import WORKFLOWS, Frontend
from support.comfy import HOST
from support.flamingo import save_tiny_flamingo
from support.toys import noise

pytestmark = [pytest.mark.host, pytest.mark.browser]

SOUND = {
    "prompt": "a dog barking in the distance",
    "avoid": "",
    "seconds": 10,
    "steps": 100,
    "guidance": 5,
    "rescale": 0.75,
    "eta": 1,
    "schedule": "full",
}
LEFT_TO_THE_MODEL = SOUND | {"seconds": 0, "steps": 0, "guidance": 0, "rescale": -1}
LEFT_TO_THE_MODEL |= {"schedule": "quick"}
AQA = "nvidia/audio-flamingo-3-hf"
LOADER = {"model": "EzAudio-L", "precision": "auto", "compile": False}
EZAUDIO = {"LoadEzAudio": [LOADER], "DescribeSound": [SOUND]}
CLAP = {"LoadClapReward": [{"checkpoint": "laion/clap-htsat-fused"}]}
PQ = {"LoadAestheticsReward": [{"axis": "production quality"}]}
NO_FILE = {"LoadRecordings": [{"path": "(choose a file or folder)"}]}
DELIVERY = {"format": "auto", "sample_rate": "auto", "set_loudness": False, "lufs": -23}
DELIVERY |= {"momentary": False, "limit": False, "peak": 0}
DELIVERY |= dict.fromkeys(("pattern", "category", "creator", "source_id"), "")
EXPORT = DELIVERY | {"which": "pick or winner", "folder": "audio/SCORE", "name": ""}
EXPORT |= {"embed_workflow": False}
DESK = {"AuditionTakes": [{"variations": 1, "pick": "", "ear": ""}], "ExportTakes": [EXPORT]}
CUES = {"sheet": "(the example for mini-2)", "takes": 0, "seed": 0, "method": "Best-of-N"}
CUES |= DELIVERY | {"schedule": "quick", "folder": "audio/cues"}
RANK = CLAP | PQ | {"CompositeReward": [{"alpha": 0.5, "aggregation": "rank aggregation"}]}
SCORE = RANK | {
    "CompositeReward": [{"alpha": 0.5, "aggregation": "SCORE"}],
    "Standardize": [{"statistics": "first takes"}] * 2,
}
THREE = SCORE | {
    "Standardize": [{"statistics": "first takes"}] * 3,
    "CompositeReward": SCORE["CompositeReward"] * 2,
}
DIRECTED = THREE | NO_FILE
ESTIMATED = SCORE | {
    "Standardize": [
        {"statistics": "typed values", "statistics.mean": 0.686, "statistics.std": 0.125},
        {"statistics": "typed values", "statistics.mean": 5.67, "statistics.std": 0.67},
    ]
}
EVOSEARCH = {
    "method": "EvoSearch",
    "method.founder_share": 0.5,
    "method.levels": "0.5, 0.75",
    "method.elites": 2,
    "method.mutation": 0.2,
}


def searching(**changes):
    sampler = {
        "takes": 16,
        "seed": 0,
        "loudness": "as generated",
        "batch_size": 0,
        "method": "Best-of-N",
    }
    sound = {"DescribeSound": [LEFT_TO_THE_MODEL]} if changes.get("loudness") else {}
    return EZAUDIO | sound | DESK | {"Sampler": [sampler | changes]}


def editing(**mode):
    own = {
        "DescribeSound": [LEFT_TO_THE_MODEL | {"prompt": "rain falling on a roof"}],
        "EditSound": [{f"mode.{k}".removesuffix(".mode"): v for k, v in mode.items()}],
    }
    return searching(loudness="matched") | SCORE | NO_FILE | own


VALUES = {
    "Cue sheet": DESK | SCORE | {"LoadEzAudio": [LOADER | {"model": "mini-2"}], "CueSheet": [CUES]},
    "One-shots for a game": searching(loudness="matched")
    | SCORE
    | {
        "DescribeSound": [LEFT_TO_THE_MODEL | {"prompt": "a single footstep on gravel"}],
        "ShapeSound": [{"kind": "one-shot", "kind.seconds": 1}],
        "AuditionTakes": [{"variations": 4, "pick": "", "ear": ""}],
        "ExportTakes": [EXPORT | {"which": "variations"}],
    },
    "Match a reference": searching(loudness="matched") | DIRECTED | {"LikeReward": [{}]},
    "Follow my timing": searching(loudness="matched")
    | DIRECTED
    | {
        "DescribeSound": [LEFT_TO_THE_MODEL | {"prompt": "a dog barking"}],
        "FollowTiming": [{"hits": "0.4 1.1 2.5", "steer": "arrange"}],
    },
    "Best result": searching(loudness="matched", method="Refine", takes=24) | SCORE,
    "Repair a recording": editing(
        mode="replace", start=1, end=2, old_level=False, level=0, channels=""
    ),
    "Seamless loop": editing(mode="loop", join=1),
    "Stable Audio 3 sound effect": DESK
    | SCORE
    | {"Sampler": searching(loudness="matched")["Sampler"], "DescribeAnySound": [{}]},
    "Quick start": searching(loudness="matched", takes=12)
    | SCORE
    | {
        "LoadEzAudio": [LOADER | {"model": "mini-2"}],
        "DescribeSound": [LEFT_TO_THE_MODEL | {"prompt": "a rooster crowing"}],
    },
    "Everyday sound effect": searching(loudness="matched") | SCORE,
    "Three judges with AQA": searching(loudness="matched")
    | THREE
    | {
        "LoadAqaReward": [
            {"checkpoint": AQA, "question": "Does this audio contain {prompt}?", "answer": "Yes"}
        ],
    },
    "Rank your audio": DESK
    | SCORE
    | NO_FILE
    | {"RankAudio": [{"prompt": "a dog barking", "loudness": "matched"}]},
    "Paper - Naive": EZAUDIO
    | {"SampleSound": [{"seed": 0}], "DecodeSound": [{"loudness": "as generated"}]},
    "Paper - Best-of-N CLAP": searching() | CLAP,
    "Paper - Best-of-N PQ": searching() | PQ,
    "Paper - Best-of-N rank": searching() | RANK,
    "Paper - Best-of-N SCORE": searching() | ESTIMATED,
    "Paper - EvoSearch rank": searching(**EVOSEARCH) | RANK,
    "Paper - EvoSearch SCORE": searching(**EVOSEARCH) | ESTIMATED,
}
SMALL = {
    "model": "mini",
    "checkpoint": "mini",
    "takes": 4,
    "steps": 4,
    "seconds": 1,
    "path": "noise.wav",
    "sheet": "one.csv",
    "variations": 1,
    "mode.start": 0.2,
    "mode.end": 0.5,
    "mode.join": 0.3,
}
SMALL_LOADERS = {"CheckpointLoaderSimple": "ProbeStableAudio", "CLIPLoader": "ProbeTextEncoder"}


@pytest.fixture(scope="module")
def frontend(browser, comfy):
    soundfile.write(comfy.base / "input/noise.wav", noise().samples.T, 48_000)
    (comfy.base / "input/one.csv").write_text("name,prompt,seconds\nRain,rain falling,1\n")
    save_tiny_flamingo(comfy.base / "models/aqa/tiny")
    opened = Frontend(browser, comfy)
    yield opened
    opened.page.close()


def test_the_template_browser_lists_each_with_its_thumbnail(comfy):
    assert set(comfy.ask("/workflow_templates")["SCORE"]) == set(VALUES)
    for name in VALUES:
        thumbnail = comfy.fetch(f"/api/workflow_templates/SCORE/{name.replace(' ', '%20')}.jpg")
        assert thumbnail.startswith(b"\xff\xd8")


@pytest.mark.parametrize("name", VALUES)
def test_every_value_lands_in_its_own_widget_and_it_runs(name, frontend, comfy):
    frontend.load(name)
    frontend.screenshot(name)
    assert not any(node["class_type"] == "SCORE_ExportTakes" for node in frontend.prompt().values())
    frontend.page.evaluate("app.rootGraph.nodes.forEach((node) => (node.mode = 0))")
    graph, values = frontend.prompt(), {}
    for node in graph.values():
        typed = {k: v for k, v in node["inputs"].items() if not isinstance(v, list)}
        if node["class_type"].startswith("SCORE_"):
            values.setdefault(node["class_type"].removeprefix("SCORE_"), []).append(typed)
        node["inputs"] |= {k: v for k, v in SMALL.items() if k in typed}
        if typed.get("checkpoint") == AQA:
            node["inputs"]["checkpoint"] = "tiny/"
        if node["class_type"] in SMALL_LOADERS:
            node.update(class_type=SMALL_LOADERS[node["class_type"]], inputs={})
    assert values == VALUES[name]
    seed_controls = """app.rootGraph.nodes.flatMap((node) => node.widgets ?? [])
        .filter((widget) => widget.name === 'seed').map((seed) => seed.linkedWidgets[0].value)"""
    assert frontend.page.evaluate(seed_controls) == ["fixed"] * ("RankAudio" not in values)

    (file,) = [
        file
        for output in comfy.run(graph).values()
        for file in output.get("audio", [])
        if file["type"] != "input"
    ]
    info = soundfile.info(comfy.base / file["type"] / file["subfolder"] / file["filename"])
    is_native = "DescribeAnySound" in values
    seconds = 12 * 4096 / 44_100 if is_native else 1  # the host rounds to whole latent frames
    seconds = min(seconds, info.duration) if "ShapeSound" in values else seconds
    assert (info.duration, info.channels) == (pytest.approx(seconds, abs=1e-4), 1 + is_native)
    assert frontend.errors == []


def test_a_version_1_workflow_opens_with_every_value_in_place(frontend):
    saved = Path(__file__).parent / "fixtures/version-1/workflow.json"
    prompts = []
    for path in (saved, WORKFLOWS / "Paper - EvoSearch SCORE.json"):
        frontend.open(json.loads(path.read_text(encoding="utf-8")), path.stem)
        prompts.append(frontend.prompt())
    then = {"statistics.mean": {0.686: 0.65, 5.67: 5.73}, "statistics.std": {0.125: 0.1, 0.67: 0.8}}
    then["checkpoint"] = {"laion/clap-htsat-fused": "laion/clap-htsat-unfused"}
    then |= {"format": {"auto": "WAV 24-bit"}, "sample_rate": {"auto": "48000"}}
    for inputs in (node["inputs"] for node in prompts[1].values()):
        inputs |= {name: then[name][inputs[name]] for name in then if name in inputs}

    def tree(graph, name):
        """Without the nodes' ids, which follow the layout."""
        inputs = graph[name]["inputs"].items()
        wired = {k: (tree(graph, v[0]), v[1]) if isinstance(v, list) else v for k, v in inputs}
        return graph[name]["class_type"], wired

    old, new = (tree(graph, max(graph, key=int)) for graph in prompts)
    assert (old[0], old) == ("SCORE_AuditionTakes", new)


def test_a_version_2_repair_opens_with_every_value_in_place(frontend):
    saved = Path(__file__).parent / "fixtures/version-2/repair.json"
    frontend.open(json.loads(saved.read_text(encoding="utf-8")), saved.stem)
    frontend.page.evaluate("app.rootGraph.nodes.forEach((node) => (node.mode = 0))")
    inputs = {node["class_type"]: node["inputs"] for node in frontend.prompt().values()}
    edit = editing(mode="replace", start=1, end=2, old_level=False, level=0, channels="")
    assert edit["EditSound"][0].items() <= inputs["SCORE_EditSound"].items()
    assert {"guidance": 3.5, "rescale": 0}.items() <= inputs["SCORE_DescribeSound"].items()
    assert inputs["SCORE_ExportTakes"]["sample_rate"] == "keep"


def test_a_new_node_is_quick_and_a_saved_one_keeps_its_schedule(frontend):
    def copied():
        return frontend.on_node(sound, "return node.clone().widgets.at(-1).value")

    sound = "SCORE_DescribeSound"
    saved = Path(__file__).parent / "fixtures/version-2/repair.json"
    frontend.open(json.loads(saved.read_text(encoding="utf-8")), "saved")
    assert (frontend.get(sound, "schedule"), copied()) == ("full", "full")
    frontend.set(sound, schedule="quick")
    frontend.open(frontend.saved(), "saved again")
    assert (frontend.get(sound, "schedule"), copied()) == ("quick", "quick")
    new = frontend.page.evaluate(f"LiteGraph.createNode('{sound}').widgets.at(-1).value")
    assert new == "quick"


def test_the_stable_audio_workflow_has_the_hosts_own_download_hints():
    def hints(nodes):
        return [model for node in nodes for model in node["properties"].get("models", [])]

    ours, theirs = (
        json.loads(path.read_text(encoding="utf-8"))
        for path in (
            WORKFLOWS / "Stable Audio 3 sound effect.json",
            HOST / "blueprints/Audio Generation (Stable Audio 3 Medium).json",
        )
    )
    offered = hints(theirs["definitions"]["subgraphs"][0]["nodes"])
    assert [hint in offered for hint in hints(ours["nodes"])] == [True, True]


def test_typed_numbers_are_not_rounded(frontend):
    frontend.load("Paper - Best-of-N SCORE")
    for kind, name, value in [
        ("SCORE_DescribeSound", "seconds", 3.375),
        ("SCORE_Standardize", "statistics.std", 0.0625),
    ]:
        frontend.set(kind, **{name: value})
        assert frontend.get(kind, name) == value


@pytest.mark.parametrize("name", [name for name in VALUES if name != "Paper - Naive"])
def test_the_prompt_alpha_and_panel_are_legible_in_a_1280_by_800_window(name):
    workflow = json.loads((WORKFLOWS / f"{name}.json").read_text(encoding="utf-8"))
    scale, offset = (workflow["extra"]["ds"][key] for key in ("scale", "offset"))
    kinds = {"DescribeSound", "RankAudio", "CompositeReward", "AuditionTakes", "LoadRecordings"}
    kinds |= {"CueSheet", "FollowTiming"}
    needed = [
        node
        for node in workflow["nodes"]
        if node["type"].removeprefix("SCORE_") in kinds or node.get("title") == "Prompt"
        if not node.get("title", "").startswith("Prompt against")  # the panel has its slider
    ]
    assert (scale >= 0.8, len(needed) >= 2) == (True, True)
    for node in needed:
        left, top = (scale * (at + by) for at, by in zip(node["pos"], offset, strict=True))
        right, bottom = left + scale * node["size"][0], top + scale * node["size"][1]
        assert (left > 56, top > 96, right < 1280, bottom < 745) == (True,) * 4, node["type"]


@pytest.mark.parametrize("name", VALUES)
def test_every_node_stands_in_a_titled_group_beside_a_note(name):
    workflow = json.loads((WORKFLOWS / f"{name}.json").read_text(encoding="utf-8"))
    boxes = [group["bounding"] for group in workflow["groups"] if group["title"]]
    for node in workflow["nodes"]:
        (x, y), (width, height) = node["pos"], node["size"]
        assert any(
            bx < x and by < y and x + width < bx + bw and y + height < by + bh
            for bx, by, bw, bh in boxes
        )
    (note,) = [
        node["widgets_values"][0] for node in workflow["nodes"] if node["type"] == "MarkdownNote"
    ]
    assert ("The paper's" in note and "Ours" in note) == name.startswith("Paper")
