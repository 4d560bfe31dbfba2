"""This machine: its devices, clocks, signals, threads and installed software."""
