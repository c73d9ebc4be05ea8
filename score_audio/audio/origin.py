"""What a user's file holds besides its samples, so that an export can give it back."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field

Chunk = tuple[bytes, bytes]  # a name and its content; a FLAC block's name is its type

# In the order of a WAV's channel mask, under FFmpeg's names.
SPEAKERS = "FL FR FC LFE BL BR FLC FRC BC SL SR TC TFL TFC TFR TBL TBC TBR".split()  # noqa: SIM905
_USUAL_MASKS = {1: 0x4, 2: 0x3, 3: 0x7, 4: 0x33, 5: 0x37, 6: 0x3F, 7: 0x70F, 8: 0x63F}


@dataclass(frozen=True)
class Origin:
    encoding: str  # a container and a depth that hold its samples, such as "wav16"
    sample_rate: int
    stem: str | None = None  # None if it came by wire
    mask: int = 0  # its speakers, if it names them
    chunks: tuple[Chunk, ...] = ()  # of that encoding's container
    tags: Mapping[str, str] = field(default_factory=dict)  # as FFmpeg reads them, in lower case
    checksum: str | None = None  # of lossy audio, whose samples vary by decoder

    @property
    def loop_spans(self) -> list[tuple[int, int]]:
        """The first and last sample of each loop."""
        sampler = dict(self.chunks).get(b"smpl", b"")
        count = int.from_bytes(sampler[28:32], "little")
        places = range(44, len(sampler) - 15, 24)[:count]
        return [struct.unpack_from("<II", sampler, place) for place in places]


def speakers_of(channels: int, origin: Origin | None) -> list[str]:
    """Each channel's speaker: as the file says, or as is usual for so many, or else blank."""
    named = origin is not None and origin.mask.bit_count() == channels
    mask = origin.mask if origin and named else _USUAL_MASKS.get(channels, 0)
    return [name for bit, name in enumerate(SPEAKERS) if mask >> bit & 1] or [""] * channels
