"""Trials in, the next setup out. No I/O."""
