"""What pip and uv would do with requirements.txt, where packages are only claimed."""

import json
import re
import subprocess
import sys
import venv

import pytest
from packaging.utils import canonicalize_name
from support.comfy import ROOT

pytestmark = pytest.mark.download

FILE = ROOT / "requirements.txt"
LINES = [line for line in FILE.read_text().splitlines() if not line.startswith("#")]
NAMES = "torch", "torchaudio", "numpy", "scipy", "transformers", "huggingface_hub", "safetensors"
VERSIONS = {
    "early 2025": ("2.6.0+cu124", "2.6.0+cu124", "1.26.4", "1.13.1", "4.50.3", "0.29.3", "0.4.5"),
    "late 2025": ("2.9.1+cu130", "2.9.1+cu130", "2.2.6", "1.15.3", "4.57.3", "0.36.0", "0.6.2"),
    "2027": ("2.14.1+cu130", "2.11.1+cu130", "2.4.6", "1.17.1", "5.27.1", "2.9.0", "0.8.0"),
}
OTHER_PACKS = {"diffusers": "0.36.0", "soundfile": "0.12.1", "cffi": "1.16.0"}


def claiming(folder, packages):
    venv.create(folder)
    (site,) = folder.glob("[Ll]ib/**/site-packages")
    for name, version in packages.items():
        (info := site / f"{name}-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        (info / "RECORD").touch()
    return next(folder.glob("[Sb]*/python*"))


def would_install(tool, python, *arguments):
    pip = ["pip", "--python", python, "install", "--quiet", "--report", "-"]
    command = pip if tool == "pip" else ["uv", "pip", "install", "--python", python]
    done = subprocess.run(
        [sys.executable, "-m", *command, "--dry-run", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    if tool == "pip":
        return {
            canonicalize_name(p["metadata"]["name"]) for p in json.loads(done.stdout)["install"]
        }
    return set(re.findall(r"^ [+-] ([\w-]+)==", done.stderr, re.MULTILINE))


@pytest.mark.parametrize("tool", ["pip", "uv"])
@pytest.mark.parametrize("torchaudio", [True, False])
@pytest.mark.parametrize("age", VERSIONS)
def test_nothing_is_replaced_all_at_once_or_line_by_line(age, torchaudio, tool, tmp_path):
    packages = dict(zip(NAMES, VERSIONS[age], strict=True))
    if torchaudio:
        packages |= OTHER_PACKS
    else:
        del packages["torchaudio"]
    python = claiming(tmp_path, packages)
    at_once = would_install(tool, python, "--requirement", FILE)
    # As ComfyUI Manager does it.
    by_line = set().union(*(would_install(tool, python, line) for line in LINES))
    assert "soxr" in at_once
    assert not (at_once | by_line) & set(map(canonicalize_name, [*NAMES, *packages]))


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_a_replacement_would_be_seen(tool, tmp_path):
    python = claiming(tmp_path, dict(zip(NAMES, VERSIONS["late 2025"], strict=True)))
    assert "huggingface-hub" in would_install(tool, python, "diffusers")
