"""What a seat and an executor need of the built-in trainer. Only `trainer.py` leads to torch."""
