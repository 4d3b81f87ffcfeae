"""The networks of `--repair`."""
