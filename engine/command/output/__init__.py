"""What a command leaves: how it is kept, who wrote each part, and the numbers in it."""
