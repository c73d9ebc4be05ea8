"""Takes as files for a DAW or a game engine, and back again."""
