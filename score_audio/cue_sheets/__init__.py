"""Cue sheets: reading one, the folder that it is delivered into, and its reports."""
