"""What a command's result may depend on beyond its pins."""
