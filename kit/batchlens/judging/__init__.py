"""Outputs in, labels and evidence out. No I/O."""
