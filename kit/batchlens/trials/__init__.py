"""The trial loop, its policies, and the runner that reuses and budgets launches."""
