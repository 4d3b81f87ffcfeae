"""Training data: folders of clean faces and the damage done to them."""
