"""What a seat can say: values, payloads, and one table for each version of the rules."""
