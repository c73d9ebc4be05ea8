"""Search for the best sound effect for a prompt, judged by standardized composite rewards."""

__version__ = "0.3.0"
