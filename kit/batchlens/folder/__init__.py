"""What is kept on disk: investigations, and outputs that other tools saved."""
