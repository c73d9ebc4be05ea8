"""From requests to sounds, on a model that is loaded."""

from collections.abc import Sequence

from ..diffusion.source import Sound
from ..editing import shaped
from ..errors import ScoreError
from ..ezaudio import text
from ..ezaudio.model import EzAudio
from ..ezaudio.source import describe
from ..rewards.composite import Reward
from ..runtime.store import Store
from .request import SearchRequest


def sound_of(request: SearchRequest, model: EzAudio, store: Store) -> Sound:
    sound = describe(model, request.judging.prompt, request.sampling, request.judging.avoid, store)
    return shaped(sound, request.form)


def read_prompts(
    requests: Sequence[SearchRequest], model: EzAudio, reward: Reward, store: Store
) -> dict[int, str]:
    """Encode them all with one load of T5, or else give those that are too long, by index."""
    width, problems = model.transformer.module.sizes.text_width, {}
    texts = [{"prompt": each.judging.prompt, "avoid": each.judging.avoid} for each in requests]
    for index, by_column in enumerate(texts):
        for column, words in by_column.items():
            try:
                text.tokenize([words], width, model.runtime)
                if column == "prompt":
                    reward.check(words, requests[index].plan.matched)
            except ScoreError as error:
                problems[index] = f"{column}: {error}"
    if not problems:
        unique = dict.fromkeys(words for by_column in texts for words in by_column.values())
        text.encode_later(list(unique), width, model.runtime, store)()
    return problems
