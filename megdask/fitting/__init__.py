"""A model, cross-validated over features under a design."""
