"""Decoding: segments -> scheme (folds and permutations) -> problems -> stages."""
