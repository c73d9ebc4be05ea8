"""Audio in memory, and reading it from files."""
