"""A small continuous-batching server with PLANTED faults, for practice. It imports nothing from the kit."""
