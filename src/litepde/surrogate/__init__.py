"""The object that users hold, and its folder on disk."""
