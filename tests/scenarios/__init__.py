"""Public reports of faults under load, rebuilt in the simulated server. `tuning` and `held` list them."""
