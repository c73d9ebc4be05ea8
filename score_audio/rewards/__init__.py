"""The judges, what they hear, and how their scores are mixed."""
