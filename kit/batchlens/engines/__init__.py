"""What each engine calls things, its limits and its log lines."""
