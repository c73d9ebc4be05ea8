import subprocess
import sys
from pathlib import Path

FIXTURES = Path(__file__).parent.parent / "fixtures/ezaudio"


def make_checkpoint(size, folder):
    """Untrained weights in the released layout; returns the transformer's file."""
    path = folder / f"ckpts/s3/ezaudio_s3_{size}.pt"
    if not path.exists():
        subprocess.run([sys.executable, FIXTURES / "make_checkpoints.py", size, folder], check=True)
    return path
