"""A search's key: its shelf, and its name there."""

from ..runtime.entries import SEARCH, Key

SEARCH_KEY = "[0-9a-f]{16}-[0-9a-f]{16}"


def search_key(shelf: str, name: str) -> str:
    return f"{shelf}-{name}"


def entry_of(search: str) -> Key:
    shelf, _, name = search.partition("-")
    return Key(shelf, name, SEARCH)
