"""Finding faces, cutting them out and putting them back."""
