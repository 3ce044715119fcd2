"""The user's own model, from a Python file."""
