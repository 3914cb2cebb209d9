# Where on the cortex is a sentence's meaning after it ends? (Rafidi 2018, figures 6.9 to 6.14, 7.2 and 7.4)
# Runs on md.simulate("study.zarr", design="confirmation", subjects=20, sources=10), or on recordings with the
# same columns after `megdask attach-sources`. Subjects without sources are left out.
study: study.zarr
output: confirmation_regions.zarr

defaults:                            # Table 3.2
  rois: aparc
  align: last_word_onset
  times: [0, null]                   # to the end of the epoch
  window: {width: 0.1, stride: 0.01}
  subjects: concatenate
  instances: 2
  cv: leave-one-out
  model: {name: logistic, C: [0.001, 0.1, 10]}

analyses:
  voice: {target: voice}
  verb: {target: verb}
  agent: {target: agent, where: {length: long}}
  patient: {target: patient, where: {length: long}}
  proposition: {target: proposition, where: {length: long}}

  # Does "man kicked girl" outrank "girl kicked man"?
  binding:
    target: proposition
    where: {length: long}
    metrics: [binding]
    contrast: reversed_proposition
