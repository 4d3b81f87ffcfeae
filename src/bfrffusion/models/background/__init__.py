"""The network that enlarges everything but the faces."""
