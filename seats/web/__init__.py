"""`seat serve`: the study in a browser. It only reads, and signs nothing."""
