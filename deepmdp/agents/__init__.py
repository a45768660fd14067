"""Learning rules, free of any environment."""
