"""Everything about a training run that no suite should write for itself."""
