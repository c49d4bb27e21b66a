"""What the caller asks for: in Python, or in a model file."""
