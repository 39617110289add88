"""Workloads, the HTTP client, and other tools' saved outputs."""
