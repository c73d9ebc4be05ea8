"""What the models can read of a prompt. Light to import, for the nodes and the command line."""

import re
import unicodedata

from ..errors import ScoreError

_NEGATION = re.compile(
    r"\b(no|not|without|never|except|excluding|neither|nor|\w+n['\u2019]t)\b(?![-.] ?\d|-)", re.I
)
_WEIGHT = re.compile(r"[(\[][^()\[\]]*[^\d\s]\s*:\s*-?\d*\.?\d+\s*[)\]]|\(\([^()]+\)\)|\w::-?\d+")


def _foreign(text: str) -> list[str]:
    """The letters of other scripts, and emoji."""
    return [
        character
        for character in text
        if (character.isalpha() and not unicodedata.name(character, "").startswith("LATIN"))
        or (unicodedata.category(character) == "So" and character != "°")
    ]


def require_english(*texts: str) -> None:
    """FLAN-T5 turns other scripts into unknown tokens, and CLAP was trained on English."""
    for text in filter(str.strip, texts):
        latin = len(re.findall("[A-Za-z]", text))
        if len(_foreign(text)) > latin or not re.search("[A-Za-z0-9]", text):
            raise ScoreError(
                f'The models read only English, so they can make nothing of "{text[:40]}". '
                'Describe the sound in English words, such as "a dog barking".'
            )


def remarks_on(prompt: str, avoid: str = "") -> list[str]:
    """What will not be read as it was meant."""
    found, both = [], f"{prompt} {avoid}"
    if negation := _NEGATION.search(prompt):
        found.append(
            f'CLAP cannot read "{negation[0]}", and favours the sound named after it. Leave that '
            "sound out of the prompt; to make takes without it, name it in avoid."
        )
    if weight := _WEIGHT.search(both):
        found.append(
            f'Weights such as "{weight[0][:40]}" are not read, except as plain text. '
            'Use words instead, such as "loud" or "distant".'
        )
    if foreign := "".join(_foreign(both)):
        found.append(f'The models read only English, and get no meaning from "{foreign[:20]}".')
    return found
