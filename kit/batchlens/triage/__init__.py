"""What can be told from logs, commands and limits, without a trial."""
