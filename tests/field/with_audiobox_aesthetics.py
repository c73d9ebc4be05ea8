"""Scores JOB's files with Audiobox's own predictor."""

import json
import sys
from pathlib import Path

import soundfile
import torch
from audiobox_aesthetics.infer import initialize_predictor

predictor, scores = initialize_predictor(), []
for file in json.loads(Path(sys.argv[1]).read_bytes())["files"]:
    samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    scores += predictor.forward([{"path": torch.from_numpy(samples.T), "sample_rate": rate}])
Path(sys.argv[1]).write_text(json.dumps(scores))
