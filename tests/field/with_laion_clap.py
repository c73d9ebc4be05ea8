"""Scores JOB's files with laion-clap, for each checkpoint. An absent one is made, untrained."""

import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import transformers

job = json.loads(Path(sys.argv[1]).read_bytes())
tokenizer = transformers.RobertaTokenizer.from_pretrained("FacebookAI/roberta-base")
text_tower = transformers.RobertaModel.from_pretrained("FacebookAI/roberta-base")
# It asks for RoBERTa by an old alias, and on import for two tokenizers that it never uses here.
mock.patch.object(
    transformers.PreTrainedTokenizerBase, "from_pretrained", return_value=tokenizer
).start()
mock.patch.object(transformers.RobertaModel, "from_pretrained", return_value=text_tower).start()

import laion_clap  # noqa: E402


def save_untrained(model, path):
    # Fresh norms and biases are all alike, which would hide a mix-up.
    for name, tensor in model.audio_branch.state_dict().items():
        if tensor.dim() == 1 and tensor.is_floating_point():
            tensor += 0.1 * torch.rand_like(tensor)
        if name == "bn0.running_var":
            tensor *= 400
    # As LAION saves them: from DistributedDataParallel, beside numpy values.
    weights = {f"module.{name}": tensor for name, tensor in model.state_dict().items()}
    weights["module.text_branch.embeddings.position_ids"] = torch.arange(514)[None]
    torch.save({"epoch": np.int64(3), "best": np.float64(0.5), "state_dict": weights}, path)


torch.manual_seed(0)
torch.set_grad_enabled(False)
tables = []
for path, audio_model, fused in job["checkpoints"]:
    clap = laion_clap.CLAP_Module(fused, "cpu", audio_model).eval()
    if Path(path).exists():
        clap.model.load_state_dict(torch.load(path))
    else:
        save_untrained(clap.model, path)
    heard = clap.get_audio_embedding_from_filelist(job["files"])
    tables.append((clap.get_text_embedding(job["prompts"]) @ heard.T).tolist())
Path(sys.argv[1]).write_text(json.dumps(tables))
