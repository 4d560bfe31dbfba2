"""A stage that stops when its answers are known: its comparisons, its boundaries and its looks."""
