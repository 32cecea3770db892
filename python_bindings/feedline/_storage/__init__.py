"""What the engine gets from Python's libraries for remote files."""
