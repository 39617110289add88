"""What is sent: prompts, requests and traffic shapes."""
