"""A photo's way from input to result. `Restorer.restore_batch` shows all of it."""
