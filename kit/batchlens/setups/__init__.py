"""Setups and options: editing commands and configs, and what the tables know of each engine."""
