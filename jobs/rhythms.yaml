# In which rhythm, and where on the head, is the verb held after the sentence? Not an analysis of the thesis.
# Runs on md.simulate("study.zarr") with an effect that has a `frequency`, or on recordings with the same columns.
study: study.zarr
output: rhythms.zarr

defaults:
  target: verb
  align: last_word_onset
  times: [0, 1.2]
  permutations: 100
  correction: cluster

analyses:
  # A map of time by frequency.
  power:
    signal: power
    frequencies: [6, 8, 10, 12, 16, 20, 24]
    window: {width: 0.1, stride: 0.1}

  # The same over the scalp. Clusters join neighbours in space, frequency and time.
  where:
    signal: power
    frequencies: {alpha: [8, 13], beta: [15, 25]}
    window: {width: 0.3, stride: 0.3}
    searchlight: {neighbours: 3}
    model: ridge

  # How the channels vary together, which their power alone does not show.
  covariance:
    signal: covariance
    frequencies: {alpha: [8, 13], beta: [15, 25]}
    window: {width: 0.3, stride: 0.3}
    channels: mag

  # Two classes' spatial filters, and their patterns.
  csp:
    target: voice
    signal: csp
    frequencies: {alpha: [8, 13], beta: [15, 25]}
    window: {width: 0.3, stride: 0.3}
    channels: mag
    patterns: true
