"""Who is compared with whom: the samples of a model, its folds, and the null that permutes its labels.

`gathering.gather` finds an analysis's segments, and `assembly.assemble` makes designs of them.
docs/glossary.md defines the terms.
"""
