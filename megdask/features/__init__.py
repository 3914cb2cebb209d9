"""What is measured: channels, windows and their transforms."""
