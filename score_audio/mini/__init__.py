"""Where the built-in mini models are, and what they know."""

from pathlib import Path

FOLDER = Path(__file__).parent
CLAP = FOLDER / "clap"

PROMPTS = (
    "a dog barking",
    "rain falling",
    "sea waves",
    "a baby crying",
    "a clock ticking",
    "a person sneezing",
    "a helicopter flying",
    "a chainsaw cutting",
    "a rooster crowing",
    "a fire crackling",
)

NOTICE = (
    "This is a mini model, not EzAudio: a toy that makes rough audio of ten sounds: "
    f"{', '.join(PROMPTS)}. Trained on ESC-10 (K. J. Piczak, CC BY 3.0)."
)
