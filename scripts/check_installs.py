"""Install the committed pack in a new environment, as the README says, and run its main job.

comfy   a clone in ComfyUI's custom_nodes, with requirements.txt alone
wheel   a locally built wheel
git     a git URL

Run it with the Python of `scripts/dev.py setup`. uv makes the environments, so they share torch.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from support.comfy import HOST, start_comfy  # noqa: E402
from support.graphs import change, export_node, node, search_graph  # noqa: E402

PROMPT = "a dog barking 犬"  # which a Windows pipe cannot encode
UV = [sys.executable, "-m", "uv"]


def run(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(command, encoding="utf-8", cwd=cwd)


class Environment:
    def __init__(self, folder: Path, python: str) -> None:
        self.folder, self.clone = folder, folder / "Sons à choisir"
        run("git", "clone", "--quiet", ROOT, self.clone)
        run(*UV, "venv", "--quiet", "--seed", "--python", python, folder / "venv")
        self.programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        self.python = self.programs / "python"

    def uv_install(self, *arguments: str | Path) -> None:
        run(*UV, "pip", "install", "--quiet", "--python", self.python, *arguments)

    def versions(self) -> dict[str, str]:
        listed = run(*UV, "pip", "list", "--quiet", "--format=json", "--python", self.python)
        return {package["name"]: package["version"] for package in json.loads(listed)}

    def pip_install(self, *arguments: str | Path) -> None:
        """It may add packages, and must change none."""
        before = self.versions()
        run(self.python, "-m", "pip", "install", "--quiet", "--no-compile", *arguments)
        if changed := before.items() - self.versions().items():
            sys.exit(f"The install replaced {dict(changed)}.")

    def generate(self) -> None:
        """Outside the clone, with no other program on the path; then again with no network."""
        command = [self.programs / "score-audio", "generate", PROMPT, "--model", "mini-2"]
        command += ["--takes", "5", "--steps", "6", "--seconds", "1", "--out"]
        variables = os.environ | {"PATH": str(self.programs), "PYTHONIOENCODING": "cp1252"}
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            offline = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
            for out, more in (("prêt", {}), ("hors ligne", offline)):
                own = variables | more | {"SCORE_AUDIO_STORE": str(self.folder / f"store {out}")}
                subprocess.run([*command, out], cwd=self.folder, env=own, check=True)
        listings = {path.read_bytes() for path in self.folder.glob("*/takes.json")}
        if len(listings) != 1:
            sys.exit("The offline run found other takes.")


def comfy(new: Environment) -> None:
    lines = (HOST / "requirements.txt").read_text(encoding="utf-8").splitlines()
    new.uv_install(*(n for n in lines if n.strip() and not n.startswith(("#", "comfyui-workflow"))))
    new.pip_install("--requirement", new.clone / "requirements.txt")
    found = new.versions()
    if found["numpy"] < "2" or "torchcodec" in found:
        sys.exit("This check is meant to run beside numpy 2, and with no torchcodec.")
    graph = search_graph(PROMPT, method="Refine", takes=5) | {"export": export_node(folder="prêt")}
    looping = {"source": ["sampler", 0], "mode": "loop", "mode.join": 0.3}
    graph |= {
        "edit": node("SCORE_EditSound", sound=["sound", 0], **looping),
        "edits": change(graph, "sampler", sound=["edit", 0], takes=2)["sampler"],
        "loop": export_node(takes=["edits", 2]),
    }
    os.environ["PATH"] = str(new.programs)  # so no ffmpeg
    with start_comfy(new.folder / "ComfyUI", python=new.python, pack=new.clone) as server:
        documented = {page.stem for page in new.clone.glob("web/docs/*.md")}
        if missing := documented - server.ask("/object_info").keys():
            sys.exit(f"These nodes did not load: {missing}")
        outputs = server.run(graph)
        print(outputs["export"], outputs["loop"])


def wheel(new: Environment) -> None:
    new.uv_install("torch")
    run(new.python, "-m", "pip", "wheel", "--quiet", "--no-deps", new.clone, cwd=new.folder)
    new.pip_install(*new.folder.glob("*.whl"))
    new.generate()


def git(new: Environment) -> None:
    new.uv_install("torch")
    new.pip_install(f"git+{new.clone.as_uri()}")
    new.generate()


def main() -> None:
    routes = {route.__name__: route for route in (comfy, wheel, git)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("route", choices=routes)
    parser.add_argument(
        "--python", default=sys.executable, help="a version such as 3.13, or a path"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="mon café ") as folder:
        new = Environment(Path(folder), options.python)
        routes[options.route](new)
        found = new.versions()
        main_ones = ("torch", "numpy", "transformers", "huggingface-hub")
        print("Passed with", ", ".join(f"{name} {found[name]}" for name in main_ones))


if __name__ == "__main__":
    main()
