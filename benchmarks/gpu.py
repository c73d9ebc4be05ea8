"""Every GPU figure in one go: the `gpu` tests, then speed.py on L and XL. Needs no EzAudio weights.

The parts go from the most wanted to the least, and a failed one does not stop the others.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--authors", type=Path, help="a checkout of haidog-yaqub/EzAudio")
    parser.add_argument("--minutes", type=float, default=9.5, help="after which it stops")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device. On other devices, run benchmarks/speed.py.")
    speed = ["benchmarks/speed.py", "--repeats", "3"]
    speed += ["--authors", str(options.authors.absolute())] if options.authors else []
    parts = {
        "EzAudio-L": [*speed, "--sizes", "l"],
        "The gpu tests": ["-m", "pytest", "-m", "gpu", "-q", "-s", "tests/test_gpu.py"],
        "EzAudio-XL": [*speed, "--sizes", "xl", "--methods", "best-of-n"],
    }
    deadline, failed = time.monotonic() + 60 * options.minutes, []
    for name, arguments in parts.items():
        print(f"\n## {name}", flush=True)
        left = deadline - time.monotonic()
        try:
            subprocess.run([sys.executable, *arguments], cwd=ROOT, timeout=left, check=True)
        except subprocess.CalledProcessError:
            failed.append(f"{name}: failed.")
        except subprocess.TimeoutExpired:
            failed.append(f"{name}: out of time. Raise --minutes.")
    print(*failed, sep="\n")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
