"""Judged takes as plain data: their names, their order, picks and past searches."""
