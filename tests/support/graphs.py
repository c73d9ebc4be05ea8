"""Small graphs on the mini models, in the API's format."""

import itertools
import json

import torch

_runs = itertools.count()


def node(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def rewards():
    return {
        "clap": node("SCORE_LoadClapReward", checkpoint="mini"),
        "pq": node("SCORE_LoadAestheticsReward", axis="production quality"),
        "z_clap": node("SCORE_Standardize", reward=["clap", 0], statistics="first takes"),
        "z_pq": node("SCORE_Standardize", reward=["pq", 0], statistics="first takes"),
        "mix": node(
            "SCORE_CompositeReward",
            prompt_match=["z_clap", 0],
            quality=["z_pq", 0],
            alpha=0.5,
            aggregation="SCORE",
        ),
    }


def search_graph(prompt, **sampler):
    settings = {
        "takes": 3,
        "seed": 0,
        "loudness": "matched",
        "batch_size": 0,
        "method": "Best-of-N",
    }
    if sampler.get("method") == "EvoSearch":
        settings |= {
            "method.founder_share": 0.5,
            "method.levels": "0.5, 0.75",
            "method.elites": 2,
            "method.mutation": 0.2,
        }
    return rewards() | {
        "model": node("SCORE_LoadEzAudio", model="mini", precision="auto"),
        "sound": node(
            "SCORE_DescribeSound",
            model=["model", 0],
            prompt=prompt,
            avoid="",
            seconds=1,
            steps=4,
            guidance=3,
            rescale=0.75,
            eta=1,
        ),
        "sampler": node(
            "SCORE_Sampler", sound=["sound", 0], reward=["mix", 0], **settings | sampler
        ),
        "audition": node("SCORE_AuditionTakes", takes=["sampler", 2], variations=1, pick=""),
    }


def export_node(**changes):
    inputs = {"takes": ["audition", 2], "which": "pick or winner", "folder": "audio/SCORE"}
    inputs |= {"format": "WAV 24-bit", "sample_rate": "48000", "set_loudness": False, "lufs": -23}
    return node("SCORE_ExportTakes", **inputs | changes)


def change(graph, name, **inputs):
    return graph | {name: graph[name] | {"inputs": graph[name]["inputs"] | inputs}}


def capture(comfy, graph, **wires):
    """Runs the graph, and gives its outputs and the list of AUDIO on each wire."""
    paths = {name: comfy.base / f"{name}-{next(_runs)}.pt" for name in wires}
    probes = {
        f"capture_{name}": node("ProbeCapture", audio=wire, path=str(paths[name]))
        for name, wire in wires.items()
    }
    return comfy.run(graph | probes), *(torch.load(path) for path in paths.values())


def cost(comfy, run):
    """Denoiser calls and scoring passes, counted by the host's probe, then what `run` gave."""
    before = comfy.probe()
    result = run()
    after = comfy.probe()
    return after["denoiser"] - before["denoiser"], after["scoring"] - before["scoring"], result


def shown(outputs):
    return outputs["audition"]["score_takes"][0]


def pick_of(result, take, holds=True):
    """As the panel saves it."""
    names = {"take": take["id"], "sound": result["sound"], "search": result["search"]}
    return json.dumps({"version": 2, **names, "holds": holds})
