"""The Python API. The commands call its Studio too, so models and defaults are assembled once."""
