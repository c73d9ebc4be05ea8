"""ffmpeg as an independent meter and reader."""

import json
import re
import shutil
import subprocess

from .needs import missing
from .wine import IS_WINE, run_on_linux


def _run(tool, *arguments):
    """Its output, and its log as text."""
    if IS_WINE:
        output, log = run_on_linux([tool, *arguments])
    else:
        if not shutil.which(tool):
            missing(tool)
        done = subprocess.run([tool, *arguments], capture_output=True, check=True)
        output, log = done.stdout, done.stderr
    return output, log.decode(errors="replace")


def meter(path):
    """Integrated loudness in LUFS and true peak in dBTP."""
    log = _run("ffmpeg", "-i", path, "-af", "ebur128=peak=true", "-f", "null", "-")[1]
    summary = log[log.rindex("Summary") :]
    return tuple(float(re.search(rf"{name}:\s+(\S+)", summary)[1]) for name in ("I", "Peak"))


def probe(path):
    shown = json.loads(_run("ffprobe", "-of", "json", "-show_streams", "-show_format", path)[0])
    return shown["streams"][0], {k.lower(): v for k, v in shown["format"].get("tags", {}).items()}


def convert(source, target, *options):
    _run("ffmpeg", "-y", "-i", source, *options, target)
    return target


def piped(source, target, kind, *options):
    """As written to a pipe, where no header can be filled in afterwards."""
    target.write_bytes(_run("ffmpeg", "-i", source, *options, "-f", kind, "-")[0])
    return target


def momentary(path):
    """The highest momentary loudness in LUFS."""
    log = _run("ffmpeg", "-i", path, "-af", "apad=pad_dur=1,ebur128", "-f", "null", "-")[1]
    return max(map(float, re.findall(r" M:\s*(-[\d.]+)", log)))
