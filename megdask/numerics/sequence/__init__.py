"""Gaussian states of words, alone or in a chain, and the connectivity that describes a word."""
