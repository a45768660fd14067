"""Experience replay, and its copy on disk."""
