# Do the conditions that the thesis sets side by side differ? (Rafidi 2018, figures 5.2 and 5.6, which have no such test)
# Runs on md.simulate("study.zarr", design="pilot", subjects=8, repetitions=15), or on recordings with the same columns.
# It needs at least 6 subjects.
study: study.zarr
output: pilot_contrasts.zarr

defaults:                            # a score for each subject, from a model that is quick to permute
  subjects: separate
  align: last_word_onset
  window: {width: 0.1, stride: 0.05}
  times: [0, 2]
  instances: 2
  model: ridge
  repetitions: 10
  permutations: 200                  # the subjects share their sentences, so the contrasts need these nulls
  correction: cluster

analyses:
  # After the sentence.
  agent: {target: agent}
  patient: {target: patient}
  active_verb: {target: verb, where: {voice: active}}
  passive_verb: {target: verb, where: {voice: passive}}
  roles: {kind: contrast, of: [agent, patient], permutations: 10000}
  voices: {kind: contrast, of: [active_verb, passive_verb], permutations: 10000}

  # While the verb is read. It comes later in a passive sentence, so both sides start from its onset.
  active_reading: {target: verb, where: {voice: active}, align: verb_onset, times: [0, 0.6]}
  passive_reading: {target: verb, where: {voice: passive}, align: verb_onset, times: [0, 0.6]}
  voices_reading: {kind: contrast, of: [active_reading, passive_reading], permutations: 10000}
