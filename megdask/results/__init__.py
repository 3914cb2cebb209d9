"""The result store, and what is read from it."""
