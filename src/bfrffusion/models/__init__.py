"""Face models: aligned faces in, restored faces out."""
