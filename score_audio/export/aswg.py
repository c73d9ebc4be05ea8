"""The fields of Sony ASWG's iXML extension, version 1.1, that sound libraries search by."""

import html
import re
from collections.abc import Mapping
from typing import Any

from ..settings import Delivery

_BLOCK = re.compile(rb"<ASWG>(.*?)</ASWG>|<ASWG\s*/>", re.DOTALL)


def fields_of(record: Mapping[str, Any], is_new: bool, loops: bool) -> dict[str, str]:
    """An empty one is no longer known. A recording that was only ranked gets only its labels."""
    delivery, reached = Delivery(**record.get("delivery") or {}), record.get("reached")
    fields = {
        "contentType": "sfx" * is_new,
        "catId": delivery.category,
        "fxName": delivery.name or record["prompt"] * is_new,
        "creatorId": delivery.creator,
        "sourceId": delivery.source_id,
    }
    fields = {name: text for name, text in fields.items() if text}
    if recipe := record.get("recipe"):
        fields["isGenerated"] = "true"  # wholly or in part
        fields["loudness"] = f"{reached['lufs']:.1f}" if reached else ""
        if loops or is_new or recipe.get("edit", {}).get("mode") == "extend":
            fields["isLoop"] = "true" if loops else "false"
    return fields


def element(tag: str, text: str) -> bytes:
    return f"<{tag}>{html.escape(text, quote=False)}</{tag}>".encode()


def with_fields(elements: bytes, fields: Mapping[str, str]) -> bytes:
    """The content of an iXML with these fields set, and any other of its ASWG fields kept."""
    if not fields:
        return elements
    block = _BLOCK.search(elements)
    kept = (block and block[1]) or b""
    kept = re.sub(rb"<(%b)(?:\s*/>|>[^<]*</\1>)" % "|".join(fields).encode(), b"", kept)
    added = b"".join(element(name, text) for name, text in fields.items() if text)
    new = b"<ASWG>%b%b</ASWG>" % (kept, added)
    return elements[: block.start()] + new + elements[block.end() :] if block else elements + new
