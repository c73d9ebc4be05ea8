"""Resamples JOB's files to 16 kHz with torchaudio's defaults, as Audiobox and Cnn14 were fed."""

import json
import sys
from pathlib import Path

import soundfile
import torch
from torchaudio.functional import resample

results = []
for file in json.loads(Path(sys.argv[1]).read_bytes())["files"]:
    samples, rate = soundfile.read(file, dtype="float32")
    results.append(resample(torch.from_numpy(samples), rate, 16_000).tolist())
Path(sys.argv[1]).write_text(json.dumps(results))
