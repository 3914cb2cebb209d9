# What does the activity after a sentence hold? (Rafidi 2018, figures 5.6 to 5.8)
# Runs on md.simulate("study.zarr", design="pilot", subjects=8, repetitions=15), or on recordings with the same columns.
study: study.zarr
output: pilot_post_sentence.zarr

defaults:                            # Table 3.2
  align: last_word_onset
  times: [0, null]                   # to the end of the epoch
  window: {width: 0.1, stride: 0.01}
  subjects: concatenate
  instances: 2
  cv: leave-one-out
  model: {name: logistic, C: [0.001, 0.1, 10]}
  repetitions: 10
  subject_folds: true
  permutations: 100                  # as in the thesis
  correction: cluster                # its p_fdr is stored too, but over a matrix that takes 1,000 permutations

analyses:
  # All sentences: figures 5.6 C, 5.7 and 5.8.
  verb: {target: verb, generalize: true, patterns: true}
  agent: {target: agent, generalize: true, patterns: true}
  patient: {target: patient, generalize: true, patterns: true}
  noun1: {target: noun1, generalize: true, patterns: true}
  voice: {target: voice, generalize: true, patterns: true}
  proposition: {target: proposition, generalize: true, patterns: true}

  # Each voice alone: figure 5.6 A and B.
  active_agent: {target: agent, where: {voice: active}}
  active_verb: {target: verb, where: {voice: active}}
  active_patient: {target: patient, where: {voice: active}}
  passive_agent: {target: agent, where: {voice: passive}}
  passive_verb: {target: verb, where: {voice: passive}}
  passive_patient: {target: patient, where: {voice: passive}}
