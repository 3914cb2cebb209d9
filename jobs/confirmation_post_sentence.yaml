# Does the pilot's activity after the sentence replicate, with its settings unchanged? (Rafidi 2018, figures 6.6 to 6.8)
# Runs on md.simulate("study.zarr", design="confirmation", subjects=20), or on recordings with the same columns.
study: study.zarr
output: confirmation_post_sentence.zarr

defaults:                            # Table 3.2
  align: last_word_onset
  times: [0, null]                   # to the end of the epoch
  window: {width: 0.1, stride: 0.01}
  subjects: concatenate
  instances: 2
  cv: leave-one-out
  model: {name: logistic, C: [0.001, 0.1, 10]}
  subject_folds: true
  permutations: 100                  # as in the thesis
  correction: cluster                # its p_fdr is stored too, but over a matrix that takes 1,000 permutations

analyses:
  # Both voices: figures 6.6 C, 6.7 and 6.8. Only long sentences have both an agent and a patient.
  verb: {target: verb, generalize: true, patterns: true, permutations: 1000}
  voice: {target: voice, generalize: true, patterns: true}
  length: {target: length, generalize: true, patterns: true}
  noun1: {target: noun1, generalize: true, patterns: true}
  agent: {target: agent, where: {length: long}, generalize: true, patterns: true}
  patient: {target: patient, where: {length: long}, generalize: true, patterns: true}
  proposition: {target: proposition, where: {length: long}, generalize: true, patterns: true}

  # Each voice alone: figure 6.6 A and B.
  active_agent: {target: agent, where: {voice: active, length: long}}
  active_verb: {target: verb, where: {voice: active, length: long}}
  active_patient: {target: patient, where: {voice: active, length: long}}
  passive_agent: {target: agent, where: {voice: passive, length: long}}
  passive_verb: {target: verb, where: {voice: passive, length: long}}
  passive_patient: {target: patient, where: {voice: passive, length: long}}
