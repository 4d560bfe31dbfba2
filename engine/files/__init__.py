"""Trees of files, a job's pinned inputs, and what one cell leaves for the next."""
