# When is each word present while a sentence is read? (Rafidi 2018, figures 6.2 to 6.5)
# Runs on md.simulate("study.zarr", design="confirmation", subjects=20), or on recordings with the same columns.
study: study.zarr
output: confirmation_during_sentence.zarr

defaults:                            # Table 3.2
  window: {width: 0.1, stride: 0.01}
  subjects: concatenate
  instances: 2
  cv: leave-one-out
  model: {name: logistic, C: [0.001, 0.1, 10]}
  generalize: true
  subject_folds: true
  patterns: true
  # The thesis has no permutations here. Without them, chance is nominal, and leave-one-out falls below it.

analyses:
  active_noun1: {target: noun1, where: {voice: active}}
  active_verb: {target: verb, where: {voice: active}}
  active_noun2: {target: noun2, where: {voice: active, length: long}}
  passive_noun1: {target: noun1, where: {voice: passive}}
  passive_verb: {target: verb, where: {voice: passive}}
  passive_noun2: {target: noun2, where: {voice: passive, length: long}}
