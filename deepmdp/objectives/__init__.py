"""The representation objective that every agent shares."""
