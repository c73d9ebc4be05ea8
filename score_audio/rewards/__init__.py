"""The models that judge takes."""
