"""What to compute and where: each key and its default, declared once."""
