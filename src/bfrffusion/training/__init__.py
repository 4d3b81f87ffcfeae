"""One training loop, an objective for each thing trained, and their recipes."""
