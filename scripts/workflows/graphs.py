"""What each shipped workflow holds."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from layout import MUTED, Group, Node, Workflow

from score_audio import mini
from score_audio.evaluation import paper
from score_audio.rewards.composite import loudness_name
from score_audio.settings import CLAP_MODELS, Plan, Sampling


def _read_me(text: str, height: int = 190) -> Group:
    return Group("Read me", "#6b6b6b", [Node("MarkdownNote", height, {"text": text}, title="Note")])


def _sound(model: str, **described: Any) -> Group:
    load = Node("SCORE_LoadEzAudio", 130, {"model": model})
    describe = Node("SCORE_DescribeSound", 346, described, {"model": (load, 0)})
    return Group("Sound", "#3f789e", [load, describe])


def _judges(scheme: str = "score", typed: bool = False) -> tuple[Group, list[Node]]:
    """The group, and the nodes that give its rewards."""
    loaders = {
        "clap": Node("SCORE_LoadClapReward", 110, {"checkpoint": CLAP_MODELS[0]}),
        "pq": Node("SCORE_LoadAestheticsReward", 110),
    }
    nodes, ends = [], []
    for axis, loader in loaders.items():
        if scheme in loaders and scheme != axis:
            continue
        nodes.append(loader)
        if scheme == "score":
            given = paper.ESTIMATED_STATISTICS[axis]
            values = {
                "statistics": "typed values",
                "statistics.mean": given.mean,
                "statistics.std": given.std,
            }
            title = "Standardize (estimated values)" if typed else None
            wires = {"reward": (loader, 0)}
            nodes.append(
                Node(
                    "SCORE_Standardize",
                    146 if typed else 90,
                    values if typed else {},
                    wires,
                    title=title,
                )
            )
        ends.append(nodes[-1])
    return Group("Judges", "#8a6d3b", nodes), ends


def _mix(ends: list[Node], by_rank: bool = False) -> list[Node]:
    if len(ends) == 1:
        return []
    wires = {"prompt_match": (ends[0], 0), "quality": (ends[1], 0)}
    widgets = {"aggregation": "rank aggregation"} if by_rank else {}
    return [Node("SCORE_CompositeReward", 140, widgets, wires)]


def _listen(takes: tuple[Node, int]) -> tuple[Group, Group]:
    audition = Node("SCORE_AuditionTakes", 640, wires={"takes": takes})
    export = Node("SCORE_ExportTakes", 540, {}, {"takes": (audition, 2)}, MUTED)
    return (
        Group("Listen and pick", "#3f8f6b", [audition]),
        Group("Settings for Save", "#6b6b6b", [export], narrower=380),
    )


def _search(
    name: str, caption: str, note: str, sound: Group, judges: tuple[Group, list[Node]],
    by_rank: bool = False, **sampling: Any,
) -> Workflow:  # fmt: skip
    judges_group, ends = judges
    mix = _mix(ends, by_rank)
    wires = {"sound": (sound.nodes[-1], 0), "reward": ((mix or ends)[0], 0)}
    method = sampling.setdefault("method", "Best-of-N")
    if method != "Refine":
        sampling.setdefault("takes", Plan.budget)
    sampler = Node("SCORE_Sampler", 400 if method == "EvoSearch" else 310, sampling, wires)
    listen, export = _listen((sampler, 2))
    columns = [
        (330, [sound, _read_me(note)]),
        (280, [Group("Search", "#8a4f7d", [*mix, sampler]), judges_group]),
        (740, [listen, export]),
    ]
    return Workflow(name, caption, method, columns)


_TUNE = (
    "Press **Run**, and click takes to hear them as they arrive. Drag **alpha**: left favours "
    "quality, right the prompt. **Save** writes the take that you hear, and **History** has every "
    "earlier search."
)
_PAPER_LOUDNESS = loudness_name(paper.MATCHED_LOUDNESS)
_PROMPT = "a dog barking in the distance"


def _paper_note(row: paper.Row) -> str:
    theirs = ["EzAudio-L and 10 s (from its demo page)", "takes left at their own level"]
    ours = ["100 steps, guidance 5, rescale 0.75 and eta 1 (EzAudio's defaults)"]
    change = ""
    if row.method != "naive":
        ours += ["16 takes", *(["the CLAP checkpoint"] if row.scheme != "pq" else [])]
    if row.scheme == "score":
        theirs.append("alpha")
        ours.append("each mean and std, **estimated** from 18 EzAudio clips until you calibrate")
    if row.method == "evosearch":
        ours.append("founder share, levels, elites and mutation")
        if row.scheme == "score":
            change = " For the last two rows, set **alpha** to 0.25 or 0.75."
    return (
        f"**Table 1: {row.name}.**{change}\n\n**The paper's:** {'; '.join(theirs)}.\n\n"
        f"**Ours, where it is silent:** {'; '.join(ours)}."
    )


def _paper(row: paper.Row) -> Workflow:
    caption = row.name.removesuffix(" 0.5")
    name, note, sound = (
        f"Paper - {caption.replace(', ', ' ')}",
        _paper_note(row),
        _sound("EzAudio-L", **asdict(Sampling())),
    )
    if row.method == "naive":
        described = {"sound": (sound.nodes[-1], 0)}
        sample = Node("SCORE_SampleSound", 170, wires=described)
        decode = Node(
            "SCORE_DecodeSound",
            130,
            {"loudness": _PAPER_LOUDNESS},
            described | {"latent": (sample, 0)},
        )
        preview = Node("PreviewAudio", 100, wires={"audio": (decode, 0)})
        take = Group("One take", "#8a4f7d", [sample, decode, preview])
        return Workflow(
            name, caption, "naive", [(360, [_read_me(note)]), (360, [sound]), (320, [take])]
        )
    method = "EvoSearch" if row.method == "evosearch" else "Best-of-N"
    judges = _judges(row.scheme, typed=True)
    return _search(
        name,
        caption,
        note,
        sound,
        judges,
        row.scheme == "rank",
        method=method,
        loudness=_PAPER_LOUDNESS,
    )


def _three_judges() -> Workflow:
    judges, (clap, pq) = _judges()
    loader = Node("SCORE_LoadAqaReward", 170)
    aqa = Node("SCORE_Standardize", 90, wires={"reward": (loader, 0)})
    judges.nodes += [loader, aqa]
    (both,) = _mix([clap, aqa])
    both.title = "CLAP against AQA"
    note = (
        "Audio Flamingo 3 is asked whether each take contains the prompt. The upper **alpha** "
        "shares prompt match between CLAP and that answer; the lower weighs both against quality."
        "\n\n**Running this downloads about 17 GB under a non-commercial licence**, and needs a "
        "24 GB GPU."
    )
    sound = _sound("EzAudio-L", prompt=_PROMPT)
    workflow = _search(
        "Three judges with AQA", "Three judges, with AQA", note, sound, (judges, [both, pq])
    )
    workflow.columns[1][1][0].nodes.insert(0, both)
    return workflow


def _rank_audio() -> Workflow:
    files = [Node("SCORE_LoadRecordings", 200)]
    judges, ends = _judges()
    mix = _mix(ends)
    wires = {f"clips.audio{index}": (file, 0) for index, file in enumerate(files)}
    ranker = Node("SCORE_RankAudio", 290, wires=wires | {"reward": (mix[0], 0)})
    listen, export = _listen((ranker, 1))
    note = (
        "Choose a folder in **Load Recordings**, or wire in any other AUDIO; Rank Audio grows an "
        f"input for each. Type what they should sound like.\n\n{_TUNE}"
    )
    columns = [
        (330, [Group("Your audio", "#3f789e", files), _read_me(note, 220)]),
        (280, [Group("Rank", "#8a4f7d", [*mix, ranker]), judges]),
        (740, [listen, export]),
    ]
    return Workflow("Rank your audio", "Rank your audio", "imported", columns)


def _edit(name: str, caption: str, note: str, mode: str) -> Workflow:
    sound = _sound("EzAudio-L", prompt="rain falling on a roof")
    (load, describe), file = sound.nodes, Node("SCORE_LoadRecordings", 180)
    wires = {"sound": (describe, 0), "source": (file, 0)}
    edit = Node("SCORE_EditSound", 240 if mode == "replace" else 150, {"mode": mode}, wires)
    workflow = _search(name, caption, "", replace(sound, nodes=[edit]), _judges())
    own = replace(sound, title="Your recording", nodes=[file, describe])
    model = replace(sound, title="Model", nodes=[load])
    workflow.columns[0] = (330, [own, _read_me(f"{note}\n\n{_TUNE}", 220), model])
    workflow.columns[1][1][0].nodes.insert(0, edit)
    return replace(workflow, method=mode)


def _directed(
    name: str, caption: str, note: str, prompt: str, file: Node, node: Node, title: str
) -> Workflow:
    """With a file and the node that it feeds, whose reward shares the prompt's side of α."""
    sound, (judges, (clap, pq)) = _sound("EzAudio-L", prompt=prompt), _judges()
    (load, describe), is_timing = sound.nodes, node.type == "SCORE_FollowTiming"
    node.wires |= {"sound": (describe, 0)} if is_timing else {"clap": (judges.nodes[0], 0)}
    scaled = Node("SCORE_Standardize", 90, wires={"reward": (node, int(is_timing))})
    (both,) = _mix([clap, scaled])
    both.title = title
    judges.nodes[:0] = [both, scaled]
    made = replace(sound, nodes=[node if is_timing else describe])
    workflow = _search(name, caption, "", made, (judges, [both, pq]))
    note = f"{note} The panel has a slider for each judge. To try it with no GPU, load mini-2."
    own, model = replace(sound, nodes=[file, describe]), replace(sound, title="Model", nodes=[load])
    workflow.columns[0] = (330, [own, _read_me(note), model])
    workflow.columns[1][1][0].nodes.insert(0, node)
    return workflow


def _reference() -> Workflow:
    file = Node("SCORE_LoadRecordings", 180, title="Reference")
    like = Node("SCORE_LikeReward", 120, wires={"references.audio0": (file, 0)})
    note = (
        "Choose a recording or a folder as the **Reference**, and describe the sound. Takes are "
        "ranked by how near they come to it. None of its audio enters them."
    )
    about = note, _PROMPT, file, like, "Prompt against reference"
    return _directed("Match a reference", "Like this, match a reference", *about)


def _timing() -> Workflow:
    file = Node("SCORE_LoadRecordings", 180, mode=MUTED, title="Guide (Ctrl+M to use it)")
    follow = Node("SCORE_FollowTiming", 150, wires={"guide": (file, 0)})
    note = (
        "Type the **hits** in seconds. To follow a recording instead, such as your own voice, "
        "choose it in **Guide** and unmute that node."
    )
    about = note, "a dog barking", file, follow, "Prompt against timing"
    return replace(
        _directed("Follow my timing", "On these beats, follow my timing", *about), method="hits"
    )


def _one_shots() -> Workflow:
    sound = _sound("EzAudio-L", prompt="a single footstep on gravel")
    shape = Node("SCORE_ShapeSound", 110, {"kind.seconds": 1}, {"sound": (sound.nodes[-1], 0)})
    note = (
        "Each take is trimmed to one sound, and the panel labels four **variations** for a round "
        "robin. To save them as a set, select Export Takes, press Ctrl+M and run.\n\nFor an "
        "ambience, set **kind** to loop and **takes** to 4."
    )
    name = "One-shots for a game"
    workflow = _search(name, name, note, replace(sound, nodes=[shape]), _judges())
    (_, first), (_, (search, _)), (_, (listen, export)) = workflow.columns
    first[0] = sound
    search.nodes.insert(0, shape)
    listen.nodes[0].widgets["variations"] = 4
    export.nodes[0].widgets["which"] = "variations"
    return workflow


def _cue_sheet() -> Workflow:
    load, (judges, ends) = Node("SCORE_LoadEzAudio", 130, {"model": "mini-2"}), _judges()
    (mix,) = _mix(ends)
    wires = {"model": (load, 0), "reward": (mix, 0)}
    sheet = Node("SCORE_CueSheet", 640, {"method": "Best-of-N"}, wires)
    listen, export = _listen((sheet, 0))
    note = (
        "Press **Run** to make the example's twelve cues on the toy model. For real work, choose "
        "EzAudio-L and upload a sheet with a **name** and a **prompt** in each row.\n\nThe files "
        "go to output/audio/cues with a report, and **History** has each cue's takes."
    )
    columns = [
        (280, [Group("Model and mix", "#3f789e", [load, mix]), _read_me(note, 240), judges]),
        (330, [Group("Cues", "#8a4f7d", [sheet])]),
        (740, [listen, export]),
    ]
    return Workflow("Cue sheet", "Cue sheet to files", "Best-of-N", columns)


def _stable_audio() -> Workflow:
    def loader(kind: str, height: int, folder: str, file: str, **widgets: str) -> Node:
        url = f"https://huggingface.co/Comfy-Org/stable-audio-3/resolve/main/{folder}/{file}"
        return Node(kind, height, widgets, models=[{"name": file, "url": url, "directory": folder}])

    weights, encoder = "stable_audio_3_medium.safetensors", "t5gemma_b_b_ul2.safetensors"
    model = loader("CheckpointLoaderSimple", 100, "checkpoints", weights, ckpt_name=weights)
    clip = loader(
        "CLIPLoader", 110, "text_encoders", encoder, clip_name=encoder, type="stable_audio"
    )
    words = {"value": "A heavy wooden door creaks open and slams shut"}
    prompt = Node("PrimitiveStringMultiline", 160, words, title="Prompt")
    text = Node("CLIPTextEncode", 90, wires={"clip": (clip, 0), "text": (prompt, 0)})
    guider = Node("BasicGuider", 50, wires={"model": (model, 0), "conditioning": (text, 0)})
    sampler = Node("KSamplerSelect", 60, {"sampler_name": "lcm"})
    sigmas = Node("BasicScheduler", 110, {"scheduler": "simple", "steps": 8}, {"model": (model, 0)})
    latent = Node("EmptyLatentAudio", 90, {"seconds": 6})
    parts = {
        "guider": guider,
        "sampler": sampler,
        "sigmas": sigmas,
        "latent": latent,
        "prompt": prompt,
    }
    wires = {name: (node, 0) for name, node in parts.items()} | {"vae": (model, 2)}
    described = Node("SCORE_DescribeAnySound", 190, wires=wires)
    sound = Group("Sound", "#3f789e", [text, guider, sampler, sigmas, described])
    name = "Stable Audio 3 sound effect"
    workflow = _search(name, "Stable Audio 3, 44.1 kHz stereo", "", sound, _judges())
    note = (
        f"{_TUNE}\n\nThe model is to the left. ComfyUI offers its two files for download. "
        "Put LoRAs before the guider."
    )
    workflow.columns[:1] = [
        (340, [Group("Model", "#3f789e", [model, clip])]),
        (290, [sound]),
        (330, [Group("Prompt and length", "#3f789e", [prompt, latent]), _read_me(note, 220)]),
    ]
    return replace(workflow, columns_before=2)


def workflows() -> Iterator[Workflow]:
    sound = _sound("mini-2", prompt="a rooster crowing")
    note = f"{_TUNE}\n\n{mini.NOTICE} The first run downloads the judges, 1.3 GB."
    yield _search("Quick start", "Quick start, no GPU needed", note, sound, _judges(), takes=12)
    note = f"{_TUNE}\n\nThe first run downloads about 7 GB. Change the **seed** for new takes."
    sound = _sound("EzAudio-L", prompt=_PROMPT)
    yield _search("Everyday sound effect", "Everyday, EzAudio-L", note, sound, _judges())
    note = (
        "For when you know your **alpha**: Refine reworks the best takes round after round, so "
        "another alpha means another search. Raise **takes** for a better result. **Save** "
        "writes the take that you hear."
    )
    sound, caption = _sound("EzAudio-L", prompt=_PROMPT), "Best result, Refine on EzAudio-L"
    yield _search("Best result", caption, note, sound, _judges(), method="Refine")
    yield _reference()
    yield _timing()
    yield _one_shots()
    yield _cue_sheet()
    yield _stable_audio()
    note = (
        "Choose a file, set **start** and **end** around the flaw, and describe what belongs "
        "there. The export is your file with that part changed. The panel plays the edit in "
        "its surroundings."
    )
    yield _edit("Repair a recording", "Repair, replace a region", note, "replace")
    note = (
        "Choose a file and describe it. The join between its end and its start is remade, the "
        "panel plays each take looped, and an exported WAV carries the loop points."
    )
    yield _edit("Seamless loop", "Seamless loop, remake the join", note, "loop")
    yield _rank_audio()
    yield _three_judges()
    yield from (_paper(row) for row in paper.ROWS if row.alpha == 0.5)
