"""Memory and time over a long cue sheet, on mini-2 with both real judges and one take a cue."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from score_audio import mini

KINDS = ("one-shot", "plain", "loop")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cues", type=int, default=500)
    count = parser.parse_args().cues
    with tempfile.TemporaryDirectory() as folder:
        rows = [f"Cue {n},{mini.PROMPTS[n % 10]} {n},{KINDS[n % 3]},0.5\n" for n in range(count)]
        Path(folder, "sheet.csv").write_text("".join(["name,prompt,kind,seconds\n", *rows]))
        command = [sys.executable, "-m", "score_audio", "cues", "sheet.csv", "--out", "out"]
        command += ["--model", "mini-2", "--takes", "1", "--steps", "4"]
        place = {"cwd": folder, "env": os.environ | {"SCORE_AUDIO_STORE": "store"}}
        print("| cues | memory | seconds |\n|---|---|---|")
        start = time.perf_counter()
        with psutil.Popen(command, stdout=subprocess.PIPE, **place) as run:
            for done, _ in enumerate(run.stdout, 1):
                if done % max(1, count // 10) == 0:
                    memory, seconds = run.memory_info().rss / 1e9, time.perf_counter() - start
                    print(f"| {done} | {memory:.2f} GB | {seconds:.0f} |", flush=True)
        start = time.perf_counter()
        subprocess.run(command, check=False, **place)
        print(f"\nThe same command again took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
