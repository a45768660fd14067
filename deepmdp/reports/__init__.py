"""From scores to statistics, figures and a page."""
