"""Decoding models, batched over labellings."""
