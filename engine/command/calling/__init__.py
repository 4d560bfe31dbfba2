"""A scorer that calls the candidate, which runs in a sandbox of its own."""
