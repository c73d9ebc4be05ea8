"""The paper's evaluation: its table, its metrics and its figures."""
