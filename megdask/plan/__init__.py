"""What an analysis hands to the runtime: axes, variables and stages."""
