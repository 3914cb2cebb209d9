"""From scores and their null to p-values."""
