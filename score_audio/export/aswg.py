"""The fields of Sony ASWG's iXML extension, version 1.1, that sound libraries search by."""

import html
import re
from collections.abc import Mapping
from typing import Any

from ..settings import Delivery

_BLOCK = re.compile(rb"<ASWG>(.*?)</ASWG>|<ASWG\s*/>", re.DOTALL)
_FIELD = re.compile(rb"<(\w+)(?:\s[^<>]*)?(?:/>|>.*?</\1\s*>)", re.DOTALL)
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# The schema takes its fields in this order only.
_ORDER = """
    contentType project originator originatorStudio notes session state editor mixer fxChainName
    isGenerated masteringEngineer originationDate channelConfig ambisonicFormat ambisonicChnOrder
    ambisonicNorm micType micConfig micDistance recordingLoc isDesigned recEngineer recStudio
    impulseLocation category subCategory catId userCategory userData vendorCategory fxName library
    creatorId sourceId rmsPower loudness loudnessRange maxPeak specDensity zeroCrossRate papr text
    efforts effortType projection language timingRestriction characterName characterGender
    characterAge characterRole actorName actorGender director direction fxUsed usageRights isUnion
    accent emotion addresseeGender isFormal devLanguage billingCode composer artist songTitle genre
    subGenre producer musicSup instrument musicPublisher rightsOwner isSource isLoop intensity
    isFinal orderRef isOst isCinematic isLicensed isDiegetic musicVersion isrcId tempo timeSig inKey
    schemaVersion
""".split()  # noqa: SIM905
_PLACES = {name.encode(): place for place, name in enumerate(_ORDER)}


def fields_of(record: Mapping[str, Any], is_new: bool, loops: bool) -> dict[str, str]:
    """An empty one is no longer known. A recording that was only ranked gets only its labels."""
    delivery, reached = Delivery(**record.get("delivery") or {}), record.get("reached")
    fields = {
        "contentType": "sfx" * is_new,
        "catId": _as_ucs(delivery.category),
        "fxName": _as_ucs(delivery.name or record["prompt"] * is_new),
        "creatorId": _as_ucs(delivery.creator),
        "sourceId": delivery.source_id,
    }
    fields = {name: text for name, text in fields.items() if text}
    if recipe := record.get("recipe"):
        fields["isGenerated"] = "true"  # wholly or in part
        fields["loudness"] = f"{reached['lufs']:.1f}" if reached else ""
        if loops or is_new or recipe.get("edit", {}).get("mode") == "extend":
            fields["isLoop"] = "true" if loops else "false"
    return fields


def _as_ucs(text: str) -> str:
    """The schema keeps these two characters for the gaps in a UCS file name."""
    return " ".join(re.sub("[_-]", " ", text).split())


def element(tag: str, text: str) -> bytes:
    escaped = html.escape(_NOT_IN_XML.sub(" ", text), quote=False)
    return f"<{tag}>{escaped}</{tag}>".encode()


def with_fields(elements: bytes, fields: Mapping[str, str]) -> bytes:
    """The content of an iXML with these fields set, and any other of its ASWG fields kept."""
    if not fields:
        return elements
    block = _BLOCK.search(elements)
    own = [(found[1], found[0]) for found in _FIELD.finditer((block and block[1]) or b"")]
    named = [(name, whole) for name, whole in own if name.decode() not in fields]
    named += [(name.encode(), element(name, text)) for name, text in fields.items() if text]
    named.sort(key=lambda field: _PLACES.get(field[0], len(_PLACES)))
    new = b"<ASWG>%b</ASWG>" % b"".join(whole for _, whole in named)
    return elements[: block.start()] + new + elements[block.end() :] if block else elements + new
