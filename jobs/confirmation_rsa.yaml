# Which model of sentence similarity fits the activity after the sentence? (Rafidi 2018, chapter 6)
# The word vectors are an excerpt of glove.6B (Pennington, Socher and Manning 2014; PDDL 1.0).
study: study.zarr
output: results.zarr
defaults:
  kind: rsa
  align: last_word_onset
  times: [0, 2]
  window: {width: 0.1, stride: 0.01}
  permutations: 10000
  models:
    length: length
    syntax: {levels: {voice: 1, length: 0.5}}
    bag_of_words: {words: [agent, verb, patient], vectors: glove.6B.50d.excerpt.txt}
    hierarchical: {roles: [agent, verb, patient], vectors: glove.6B.50d.excerpt.txt}
analyses:
  models:
    contrasts: [[hierarchical, bag_of_words], [syntax, length]]
    time_similarity: true
  # The models are correlated (see `model_correlation`), so score each given the other three.
  partial:
    partial: true
    noise_ceiling: false
