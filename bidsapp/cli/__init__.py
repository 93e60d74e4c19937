"""Arguments to settings, and errors to messages and exit codes. Nothing scientific is imported before parsing."""
