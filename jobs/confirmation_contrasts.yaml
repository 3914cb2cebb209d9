# Do the conditions that the thesis sets side by side differ? (Rafidi 2018, figures 6.3 and 6.6, which have no such test)
# Runs on md.simulate("study.zarr", design="confirmation", subjects=20), or on recordings with the same columns.
# It needs at least 6 subjects.
study: study.zarr
output: confirmation_contrasts.zarr

defaults:                            # a score for each subject, from a model that is quick to permute
  subjects: separate
  align: last_word_onset
  window: {width: 0.1, stride: 0.05}
  times: [0, 2]
  instances: 2
  model: ridge
  permutations: 200                  # the subjects share their sentences, so the contrasts need these nulls
  correction: cluster

analyses:
  # After the sentence.
  agent: {target: agent, where: {length: long}}
  patient: {target: patient, where: {length: long}}
  active_verb: {target: verb, where: {voice: active}}
  passive_verb: {target: verb, where: {voice: passive}}
  roles: {kind: contrast, of: [agent, patient], permutations: 10000}
  voices: {kind: contrast, of: [active_verb, passive_verb], permutations: 10000}

  # While the verb is read. It comes later in a passive sentence, so both sides start from its onset.
  active_reading: {target: verb, where: {voice: active}, align: verb_onset, times: [0, 0.6]}
  passive_reading: {target: verb, where: {voice: passive}, align: verb_onset, times: [0, 0.6]}
  voices_reading: {kind: contrast, of: [active_reading, passive_reading], permutations: 10000}
