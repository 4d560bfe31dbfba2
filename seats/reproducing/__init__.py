"""`seat reproduce`: a stranger gets what a study needs, and replays a sample of its results."""
