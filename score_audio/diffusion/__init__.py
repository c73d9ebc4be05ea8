"""What a search needs from a generator, and the arithmetic that all generators share."""
