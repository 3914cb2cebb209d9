"""Checks of a design and its recordings, before they cost an analysis."""
