"""Every shipped workflow, loaded in the real frontend and run by the real server."""

import json

import pytest
import soundfile
from support.browser import WORKFLOWS, Frontend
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
}
AQA = "nvidia/audio-flamingo-3-hf"
EZAUDIO = {"LoadEzAudio": [{"model": "EzAudio-L", "precision": "auto"}], "DescribeSound": [SOUND]}
CLAP = {"LoadClapReward": [{"checkpoint": "laion/clap-htsat-unfused"}]}
PQ = {"LoadAestheticsReward": [{"axis": "production quality"}]}
DESK = {
    "AuditionTakes": [{"variations": 1, "pick": ""}],
    "ExportTakes": [
        {
            "which": "pick or winner",
            "folder": "audio/SCORE",
            "format": "WAV 24-bit",
            "sample_rate": "48000",
            "set_loudness": False,
            "lufs": -23,
        }
    ],
}
RANK = CLAP | PQ | {"CompositeReward": [{"alpha": 0.5, "aggregation": "rank aggregation"}]}
SCORE = RANK | {
    "CompositeReward": [{"alpha": 0.5, "aggregation": "SCORE"}],
    "Standardize": [{"statistics": "first takes"}] * 2,
}
ESTIMATED = SCORE | {
    "Standardize": [
        {"statistics": "typed values", "statistics.mean": 0.65, "statistics.std": 0.1},
        {"statistics": "typed values", "statistics.mean": 5.73, "statistics.std": 0.8},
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
    return EZAUDIO | DESK | {"Sampler": [sampler | changes]}


VALUES = {
    "Quick start": searching(loudness="matched", takes=12)
    | SCORE
    | {
        "LoadEzAudio": [{"model": "mini", "precision": "auto"}],
        "LoadClapReward": [{"checkpoint": "mini"}],
        "DescribeSound": [
            SOUND | {"prompt": "a rooster crowing", "seconds": 2, "steps": 20, "guidance": 3}
        ],
    },
    "Everyday sound effect": searching(loudness="matched") | SCORE,
    "Three judges with AQA": searching(loudness="matched")
    | SCORE
    | {
        "LoadAqaReward": [
            {"checkpoint": AQA, "question": "Does this audio contain {prompt}?", "answer": "Yes"}
        ],
        "Standardize": [{"statistics": "first takes"}] * 3,
        "CompositeReward": SCORE["CompositeReward"] * 2,
    },
    "Rank your audio": DESK
    | SCORE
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
    "audio": "noise.wav",
}


@pytest.fixture(scope="module")
def frontend(browser, comfy):
    soundfile.write(comfy.base / "input/noise.wav", noise().samples.T, 48_000)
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
    assert values == VALUES[name]
    seed_controls = """app.rootGraph.nodes.flatMap((node) => node.widgets ?? [])
        .filter((widget) => widget.name.startsWith('control_')).map((widget) => widget.value)"""
    assert set(frontend.page.evaluate(seed_controls)) <= {"fixed"}

    (file,) = [
        file
        for output in comfy.run(graph).values()
        for file in output.get("audio", [])
        if file["type"] != "input"
    ]
    assert (
        soundfile.info(comfy.base / file["type"] / file["subfolder"] / file["filename"]).duration
        == 1
    )
    assert frontend.errors == []


def test_typed_numbers_are_not_rounded(frontend):
    frontend.load("Paper - Best-of-N SCORE")
    for kind, name, value in [
        ("SCORE_DescribeSound", "seconds", 3.375),
        ("SCORE_Standardize", "statistics.std", 0.0625),
    ]:
        frontend.set(kind, **{name: value})
        assert frontend.get(kind, name) == value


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
