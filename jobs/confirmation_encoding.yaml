# What do the vectors of a sentence's words explain beyond its length? (The sentences of Rafidi 2018.)
# The word vectors are an excerpt of glove.6B (Pennington, Socher and Manning 2014; PDDL 1.0).
study: study.zarr
output: results.zarr
defaults:
  kind: encode
  align: last_word_onset
  times: [0, 2]
  window: {width: 0.1, stride: 0.05}
  instances: 1
  predictors:
    length: length
    meaning: {words: [agent, verb, patient], vectors: glove.6B.50d.excerpt.txt}
  model: {alpha: [1, 10, 100, 1000]}
  unique: true
  permutations: 200
  correction: cluster
analyses:
  channels:
    metrics: [r]
  whole_head:
    pool: true
    metrics: [two_vs_two, r2]
