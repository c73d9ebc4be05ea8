"""AQAScore: the probability that Audio Flamingo 3 says a clip contains its prompt."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor

from ..errors import ScoreError
from ..runtime import hub
from ..runtime.devices import Runtime
from ..runtime.weights import checksum, fingerprint, load_pretrained, reading
from ..settings import AQA_ANSWER, AQA_QUESTION
from .judge import Judge

_SHORTEST = 1600  # samples; less would leave the model no audio token
_WITH_ROOM_TO_WORK = 1.07  # times the size of its weights


def locate(checkpoint: str | Path, runtime: Runtime) -> Path:
    if not hasattr(transformers, "AudioFlamingo3ForConditionalGeneration"):
        raise ScoreError(f"AQA needs transformers 5, not {transformers.__version__}. Upgrade it.")
    folder = Path(checkpoint)
    if not folder.is_dir():
        if not re.fullmatch(hub.REPO_PATTERN, str(checkpoint)):
            raise ScoreError(f"There is no AQA model at {checkpoint}. Give a folder or a hub id.")
        folder = hub.find_folder(runtime, "aqa", str(checkpoint), device_share=_WITH_ROOM_TO_WORK)
    weights = sum(file.stat().st_size for file in folder.glob("model*.safetensors"))
    runtime.require_room(str(checkpoint), _WITH_ROOM_TO_WORK * weights)
    return folder


class Aqa(Judge):
    title = "Audio Flamingo"
    axes = ("aqa",)
    sample_rate = 16_000
    window_bytes = 2**40  # so one at a time: in bf16, a batch would move the score
    spreads: Mapping[str, float] = {"aqa": 0.1}  # assumed, not measured

    def __init__(
        self,
        checkpoint: str | Path,
        runtime: Runtime,
        question: str = AQA_QUESTION,
        answer: str = AQA_ANSWER,
    ) -> None:
        if "{prompt}" not in question:
            raise ScoreError(f'The question must hold {{prompt}}, as in "{AQA_QUESTION}"')
        folder = locate(checkpoint, runtime)
        with reading(folder, "Audio Flamingo 3"):
            self.processor = transformers.AudioFlamingo3Processor.from_pretrained(folder)
        tokenizer = self.processor.tokenizer
        tokens = tokenizer(answer, add_special_tokens=False)["input_ids"]
        if len(tokens) != 1 or tokens[0] == tokenizer.unk_token_id:
            raise ScoreError(f'The answer must be one token, such as Yes; "{answer}" is not.')
        self.question, self.answer = question, tokens[0]
        self._control_tokens = re.compile("|".join(map(re.escape, tokenizer.get_added_vocab())))
        with reading(folder, "Audio Flamingo 3"):
            model = load_pretrained(
                transformers.AudioFlamingo3ForConditionalGeneration,
                folder,
                dtype="auto" if runtime.device.type == "cpu" else torch.bfloat16,
            )
        name = folder.absolute().name if Path(checkpoint).is_dir() else str(checkpoint)
        super().__init__(name, fingerprint(model, question, answer), runtime)
        self.checksum = checksum(model.state_dict().values())
        self.model = runtime.place(model)

    def _turn(self, prompt: str) -> str:
        asked = self.question.replace("{prompt}", prompt)
        # A caption's "<sound>" must stay text, and not become the place of a second clip.
        asked = self._control_tokens.sub(lambda token: f"{token[0][0]} {token[0][1:]}", asked)
        turn = {"role": "user", "content": [{"type": "audio"}, {"type": "text", "text": asked}]}
        return str(
            self.processor.apply_chat_template([turn], add_generation_prompt=True, tokenize=False)
        )

    def score_windows(self, windows: Sequence[Tensor], prompts: Sequence[str]) -> Tensor:
        model = self.model.load(len(windows) * 2**30)
        audio = [F.pad(w, (0, max(0, _SHORTEST - len(w)))).numpy() for w in windows]
        inputs = self.processor(text=[self._turn(prompt) for prompt in prompts], audio=audio)
        inputs = inputs.to(device=self.model.device, dtype=model.dtype)
        head, states = model.get_output_embeddings(), []
        with head.register_forward_pre_hook(lambda _, given: states.append(given[0])):
            model(**inputs, logits_to_keep=1, use_cache=False)
        # Again in fp32: bf16 logits come in steps of 0.125, which is points of probability.
        last = states[0][:, -1].float()  # batches are padded on the left
        logits = torch.cat([last @ rows.float().T for rows in head.weight.split(8192)], 1)
        return logits.softmax(-1)[:, self.answer, None]
