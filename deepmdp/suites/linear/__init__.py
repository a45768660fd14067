"""A stop-gradient keeps a linear encoder from collapsing."""
