# Agents are animate and patients are not. Can animacy explain the decoding of voice? (Rafidi 2018, figure 5.9)
# Runs on md.simulate("study.zarr", design="pilot", subjects=8, repetitions=15), or on recordings with the same columns.
study: study.zarr
output: pilot_animacy.zarr

defaults:                            # Table 3.2
  window: {width: 0.1, stride: 0.01}
  subjects: concatenate
  instances: 2
  cv: leave-one-out
  model: {name: logistic, C: [0.001, 0.1, 10]}
  repetitions: 10
  times: [0, 0.5]
  generalize: true

analyses:
  first_to_first: {target: animacy1, align: noun1_onset}
  first_to_second: {target: animacy1, align: noun1_onset, test: {target: animacy2, align: noun2_onset}}
  second_to_first: {target: animacy2, align: noun2_onset, test: {target: animacy1, align: noun1_onset}}
  second_to_second: {target: animacy2, align: noun2_onset}
