import math

import pytest
import torch
import transformers
from support.flamingo import WORDS, save_tiny_flamingo
from support.toys import RUNTIME, noise, tone

from score_audio.errors import ScoreError
from score_audio.rewards.aqa import Aqa

pytestmark = pytest.mark.transformers5


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_flamingo(tmp_path_factory.mktemp("flamingo"))


def scores(judge, clips, prompts):
    return [score["aqa"] for score in judge.score(clips, prompts)]


def by_hand(folder, clip, question, answer):
    """Token by token, with no processor: 16 kHz audio makes 25 tokens a second."""
    turn = ["<|user|>", *["<sound>"] * round(25 * clip.seconds), *question.split(), "<|assistant|>"]
    extractor = transformers.WhisperFeatureExtractor(feature_size=128)
    heard = extractor(
        clip.samples[0].numpy(),
        sampling_rate=16_000,
        return_attention_mask=True,
        return_tensors="pt",
    )
    model = transformers.AudioFlamingo3ForConditionalGeneration.from_pretrained(folder)
    ids = torch.tensor([[WORDS.index(word) for word in turn]])
    logits = model(ids, heard.input_features, heard.attention_mask).logits[0, -1].tolist()
    return math.exp(logits[WORDS.index(answer)]) / sum(map(math.exp, logits))


def test_the_score_is_the_probability_of_yes_alone_and_in_a_batch(folder):
    clips, prompts = [noise(2, 16_000), tone(seconds=0.4, rate=16_000)], ["rain", "a dog"]
    wanted = [
        by_hand(folder, clip, f"Does this audio contain {p} ?", "Yes")
        for clip, p in zip(clips, prompts, strict=True)
    ]
    judge = Aqa(folder, RUNTIME)
    assert scores(judge, clips, prompts) == pytest.approx(wanted, rel=1e-4)
    judge.window_bytes = 1  # so that they share one padded batch
    assert scores(judge, clips, prompts) == pytest.approx(wanted, rel=1e-4)
    assert scores(judge, clips[::-1], prompts) != pytest.approx(wanted, rel=1e-2)


def test_question_and_answer_can_be_set_and_name_the_reward(folder):
    judge, clip = Aqa(folder, RUNTIME, "Is this {prompt}?", "No"), noise(1, 16_000)
    assert scores(judge, [clip], ["rain"]) == pytest.approx(
        [by_hand(folder, clip, "Is this rain ?", "No")], rel=1e-4
    )
    assert judge.fingerprint != Aqa(folder, RUNTIME).fingerprint


def test_other_rates_are_resampled_and_bf16_weights_work(folder, tmp_path):
    (wanted,) = scores(Aqa(folder, RUNTIME), [noise().resampled(16_000)], ["rain"])
    assert scores(Aqa(folder, RUNTIME), [noise()], ["rain"]) == pytest.approx([wanted])
    half = Aqa(save_tiny_flamingo(tmp_path, torch.bfloat16), RUNTIME)
    assert half.model.module.dtype == torch.bfloat16
    assert scores(half, [noise()], ["rain"]) == pytest.approx([wanted], rel=0.2)


def test_a_caption_stays_text_and_a_click_is_heard(folder):
    judge = Aqa(folder, RUNTIME)
    plain, control = scores(judge, [noise(0.001)] * 2, ["x y z {x}", "<sound> {x}"])
    assert plain == control  # as many unknown words either way


@pytest.mark.parametrize(
    ("options", "message"),
    [({"question": "Is it good?"}, "{prompt}"), ({"answer": "Yes this"}, "one token")],
)
def test_mistakes_get_messages(folder, options, message):
    with pytest.raises(ScoreError, match=message):
        Aqa(folder, RUNTIME, **options)
