"""An untrained Audio Flamingo 3 of the real classes, with a made-up vocabulary."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

CONTROLS = ["<unk>", "<pad>", "<sound>", "<|user|>", "<|assistant|>"]
WORDS = [*CONTROLS, "Yes", "No", "Does", "Is", "this", "audio", "contain", "?", "a", "dog", "rain"]
TEMPLATE = (
    "{% for message in messages %}<|user|>{% for part in message.content %}"
    "{{ '<sound>' if part.type == 'audio' else part.text }}{% endfor %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def save_tiny_flamingo(folder, dtype=torch.float32):
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.add_special_tokens(CONTROLS)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, unk_token="<unk>", pad_token="<pad>"
    )
    features = transformers.WhisperFeatureExtractor(feature_size=128, return_attention_mask=True)
    transformers.AudioFlamingo3Processor(features, tokenizer, TEMPLATE).save_pretrained(folder)
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "initializer_range": 0.3,
    }
    config = transformers.AudioFlamingo3Config(
        audio_config=transformers.AudioFlamingo3EncoderConfig(**sizes),
        text_config=transformers.Qwen2Config(**sizes, num_key_value_heads=2, vocab_size=len(WORDS)),
        audio_token_id=WORDS.index("<sound>"),
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.AudioFlamingo3ForConditionalGeneration(config).to(dtype).save_pretrained(
            folder
        )
    return folder
