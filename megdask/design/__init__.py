"""Who is compared with whom: the samples of a model, its folds, and the null that permutes its labels.

`gather` finds an analysis's segments, and `assemble` makes designs of them. The terms, from small to large:

segment
    The labelled part of one trial on one side: the whole trial, or one of its words.
side
    0 trains. 1 is the test side of cross-decoding; without one, side 0 is also tested.
sample
    What a model sees: one segment, or the mean of several. Its `row` is where the features hold it.
case
    The samples that count once in a score: those of one stimulus or word, or of one subject where subjects
    are classified.
item
    What carries one label through a permutation: a unit, or a part of one whose labels differ.
unit
    What no fold splits: a stimulus, an independent trial, or a run, block or subject.
run
    Neighbouring trials with one label.
stretch
    A part of a recording in which the classes' shares, or a numeric label's mean, stay the same.
pool
    The units or items among which labels move.
labelling
    Every sample's label: the true ones, or those of one permutation.
partition
    Every unit's fold. A `split` holds one of its folds out.
scheme
    The partitions and the null, which subjects who saw the same stimuli share.
"""
