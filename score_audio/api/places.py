"""Where the store is outside ComfyUI."""

from platformdirs import user_data_path

from ..runtime.store import Store, open_store


def user_store() -> Store:
    return open_store(user_data_path("score-audio", appauthor=False) / "store")
