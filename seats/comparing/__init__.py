"""`seat compare`: it writes an ordinary plan from a few flags, runs it, and gives its verdict."""
