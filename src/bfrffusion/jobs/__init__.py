"""Restoring many files: output names, side products and reports."""
