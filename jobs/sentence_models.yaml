# Mei and Toneva, "Context Effects in Sentence Reading": does a sentence tell more than its words alone?
# Runs on md.simulate("study.zarr", design="pilot", repetitions=15), or on recordings with the same columns.
study: study.zarr
output: sentence_models.zarr

defaults:
  kind: sequence
  word_onsets: [0, 0.5, 1, 1.5, 2]   # the first five words, which active and passive sentences both have
  word_duration: 0.5
  target: voice

analyses:
  # Figure 4: voice from known word classes, against the repetitions averaged into the held-out sentence.
  supervised_hmm:
    state_columns: &classes [class1, class2, class3, class4, class5]
    sweep: &averaged
      repetitions: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]

  naive_bayes:
    model: mixture
    state_columns: *classes
    position: 3                      # a verb, or "was"
    sweep: *averaged

  # Tables 1 and 2: voice (accuracy) and matching sentences (pair_rank, mean_rank) from learned states.
  unsupervised:
    n_states: [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
    pairs: proposition
    permutations: 1000
    correction: max                  # corrects for trying 15 numbers of states
    sweep:
      model: [mixture, hmm]
      features: [raw, [raw, xcorr], [raw, cgp]]
