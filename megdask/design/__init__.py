"""Who is compared with whom: samples, folds and the null."""
