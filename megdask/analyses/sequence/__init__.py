"""Sequence models: a sentence as a sequence of states, one per word."""
