"""What a plan is: its fields, validation, matrix and limits, the diff of two revisions, and shipped plans."""
