# How should an RDM be made? (Rafidi 2018, section 3.2)
# Judge the choices by the noise ceiling, which does not depend on any model.
study: study.zarr
output: results.zarr
defaults:
  kind: rsa
  align: last_word_onset
  times: [0, 2]
  window: {width: 0.1, stride: 0.05}
  compare: kendall
  models:
    length: length
    syntax: {levels: {voice: 1, length: 0.5}}
analyses:
  # The ceiling from halves of the repetitions, against the one that leaves a subject out.
  ceilings:
    sweep: {subjects: [average, separate]}
  # The thesis starts at 4 ms, which takes a recording of 250 Hz or more.
  window_treatment:
    sweep: {window.width: [0.01, 0.02, 0.05, 0.1, 0.2], window.average: [true, false]}
  distances:
    sweep: {distance: [correlation, cosine, euclidean], scale: [channel_type, whiten]}
  # The syntax model contains the length model.
  partial_correlations:
    compare: spearman
    permutations: 1000
    sweep: {partial: [false, true]}
