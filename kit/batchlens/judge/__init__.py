"""Outputs in; a label for each and one verdict out. No I/O."""
