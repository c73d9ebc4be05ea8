"""Spend a budget on takes: the methods, the driver that runs them, and rendering."""

from .methods import METHODS, best_of_n, nearest_step

__all__ = ["METHODS", "best_of_n", "nearest_step"]  # for writing a method
