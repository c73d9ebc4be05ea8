"""Linux's programs, such as ffmpeg, for tests that run under Wine."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from .comfy import wait_for

IS_WINE = os.name == "nt" and "WINEPREFIX" in os.environ


def _on_linux(argument):
    if not isinstance(argument, Path):
        return argument
    inside = argument.absolute().as_posix()
    return f"{os.environ['WINEPREFIX']}/dosdevices/{inside[:2].lower()}{inside[2:]}"


def run_on_linux(command):
    """Gives its output and its log. Wine can start such a program, but not wait for it."""
    with tempfile.TemporaryDirectory() as folder:
        script, out, log, status = (Path(folder, name) for name in ("run", "out", "log", "status"))
        to_out, to_log, to_status = (shlex.quote(_on_linux(file)) for file in (out, log, status))
        line = shlex.join(map(_on_linux, command))
        script.write_bytes(f"{line} >{to_out} 2>{to_log} </dev/null; echo $? >{to_status}".encode())
        start = ["start.exe", "/unix", "/bin/sh", _on_linux(script)]
        subprocess.run(start, check=True, capture_output=True)
        assert wait_for(lambda: status.exists() and status.read_bytes()) == b"0\n", log.read_bytes()
        return out.read_bytes(), log.read_bytes()
