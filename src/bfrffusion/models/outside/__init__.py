"""Other people's networks that restoring uses, or that several research commands share."""
