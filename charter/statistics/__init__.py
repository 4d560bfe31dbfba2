"""The arithmetic of estimates and tests. It knows nothing of plans."""
