"""The one table of the generators that have a name. Light to import."""

from dataclasses import dataclass
from pathlib import Path

from . import mini
from .settings import CLAP_MODELS


@dataclass(frozen=True)
class NamedModel:
    title: str  # in the loader's list, and in reports
    file: str | Path  # in EzAudio's repository, or built in
    clap: str = CLAP_MODELS[0]  # its judge, unless another is asked for

    @property
    def is_mini(self) -> bool:
        return isinstance(self.file, Path)


MODELS = {
    "l": NamedModel("EzAudio-L", "ckpts/s3/ezaudio_s3_l.pt"),
    "xl": NamedModel("EzAudio-XL", "ckpts/s3/ezaudio_s3_xl.pt"),
    "mini-2": NamedModel("mini-2", mini.FOLDER / "generator-2.safetensors"),
    "mini": NamedModel("mini", mini.FOLDER / "generator.safetensors", clap="mini"),
}
DEFAULT_MODEL = "l"


def named_model(name: str | Path) -> NamedModel:
    """Any other name is that of a transformer file."""
    return MODELS.get(str(name).lower()) or NamedModel(Path(name).name, str(name))
