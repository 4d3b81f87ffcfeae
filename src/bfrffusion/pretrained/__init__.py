"""Other people's networks: where each comes from and how it loads."""
