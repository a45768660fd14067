"""The experiments of Ni et al. (2024). Like `atari` and `donut_world`, each builds on the core alone."""
