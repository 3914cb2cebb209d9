# Do "a" and "the" differ by more than their length? Compare each with "dog". (Rafidi 2018, figure 5.5)
# Runs on md.simulate("study.zarr", design="pilot", subjects=8, repetitions=15), or on recordings with the same columns.
study: study.zarr
output: pilot_determiners.zarr

defaults:                            # Table 3.2
  window: {width: 0.1, stride: 0.01}
  subjects: concatenate
  instances: 2
  cv: leave-one-out
  model: {name: logistic, C: [0.001, 0.1, 10]}
  repetitions: 10

analyses:
  determiners:
    words:                           # each word is a sample, and a sentence's words are held out together
      - {onset: det1_onset, label: det1}
      - {onset: noun1_onset, label: noun1}
      - {onset: det2_onset, label: det2}
      - {onset: noun2_onset, label: noun2}
    classes: [a, the, dog]
    pairwise: true
    times: [0, 0.5]
    metrics: [f1]                    # "dog" is rarer than the determiners
