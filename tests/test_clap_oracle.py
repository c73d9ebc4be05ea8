"""Our CLAP against the laion-clap package, on equal weights."""

import importlib.util
import shutil
from unittest import mock

import numpy as np
import pytest
import soundfile
import torch
import transformers
from support.needs import missing
from support.toys import RUNTIME, noise

from score_audio.audio.reading import read_audio
from score_audio.rewards.clap import Clap

PROMPTS = ["a dog barking in the distance", "Rain on a tin roof, then thunder."]


def laion_model(audio_model, fused):
    if not importlib.util.find_spec("laion_clap"):
        missing("laion-clap")
    tokenizer = transformers.RobertaTokenizer.from_pretrained("FacebookAI/roberta-base")
    text_tower = transformers.RobertaModel.from_pretrained("FacebookAI/roberta-base")
    # It asks for RoBERTa by an old alias, and on import for two tokenizers that it never uses here.
    with (
        mock.patch.object(
            transformers.PreTrainedTokenizerBase, "from_pretrained", return_value=tokenizer
        ),
        mock.patch.object(transformers.RobertaModel, "from_pretrained", return_value=text_tower),
    ):
        import laion_clap

        oracle = laion_clap.CLAP_Module(fused, "cpu", audio_model).eval()
    with torch.no_grad():  # fresh norms and biases are all alike, which would hide a mix-up
        for name, tensor in oracle.model.audio_branch.state_dict().items():
            if tensor.dim() == 1 and tensor.is_floating_point():
                tensor += 0.1 * torch.rand_like(tensor)
            if name == "bn0.running_var":
                tensor *= 400
    return oracle


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("audio_model", "fused"),
    [("HTSAT-tiny", False), ("HTSAT-tiny", True), ("HTSAT-base", False)],
    ids=["unfused", "fused", "base"],
)
def test_clap_parity(audio_model, fused, tmp_path):
    torch.manual_seed(0)
    oracle = laion_model(audio_model, fused)
    files = []
    for index, clip in enumerate(
        [noise(3.3, 24_000), noise(10, seed=1).scaled(9), noise(0.7, 44_100, 2)]
    ):
        files.append(tmp_path / f"{index}.wav")
        soundfile.write(files[-1], clip.samples.T, clip.sample_rate, "FLOAT")
    with torch.no_grad():
        heard = oracle.get_audio_embedding_from_filelist(files)
        wanted = oracle.get_text_embedding(PROMPTS) @ heard.T

    # As LAION saves them: from DistributedDataParallel, beside numpy values.
    weights = {f"module.{name}": tensor for name, tensor in oracle.model.state_dict().items()}
    weights["module.text_branch.embeddings.position_ids"] = torch.arange(514)[None]
    torch.save(
        {"epoch": np.int64(3), "best": np.float64(0.5), "state_dict": weights},
        tmp_path / "laion.pt",
    )
    ours = Clap(tmp_path / "laion.pt", RUNTIME)
    clips = [read_audio(file) for file in files]

    def table(judge):
        return [[s["clap"] for s in judge.score(clips, [prompt] * 3)] for prompt in PROMPTS]

    assert np.ptp(wanted) > 1e-3
    np.testing.assert_allclose(table(ours), wanted, atol=1e-5, rtol=0)

    # The same weights as the hub holds them: a folder with a pickle, or with safetensors.
    folder, model = tmp_path / "folder", ours.network.module.model
    ours.tokenizer.save_pretrained(folder)
    if fused:
        model.save_pretrained(folder)
    else:
        model.config.save_pretrained(folder)
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    again = Clap(folder, RUNTIME)
    np.testing.assert_allclose(table(again), wanted, atol=1e-5, rtol=0)
    assert again.fingerprint == ours.fingerprint
    shutil.rmtree(tmp_path)  # over a gigabyte
