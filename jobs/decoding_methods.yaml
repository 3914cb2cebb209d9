# Which choices make decoding sensitive? The verb after the sentence, decoded many ways. (Rafidi 2018, section 3.1)
# Runs on md.simulate("study.zarr", design="pilot", subjects=8, repetitions=15), or on recordings with the same columns.
study: study.zarr
output: decoding_methods.zarr

defaults:                            # Table 3.1
  target: verb
  align: last_word_onset
  times: [0, null]                   # to the end of the epoch
  window: {width: 0.01, stride: 0.01}  # the thesis has 0.004, which takes a recording of 250 Hz or more
  repetitions: 10
  subjects: concatenate
  instances: 1
  cv: leave-one-out

analyses:
  # Figure 3.3
  subjects:
    generalize: true
    sweep: {subjects: [separate, concatenate]}

  # Figure 3.4: accuracy and run time.
  classifiers:
    subjects: separate
    metrics: [accuracy]
    sweep:
      model:
        - {name: logistic, C: 1e20}  # no penalty
        - logistic_l1
        - logistic
        - svm_l1
        - svm
        - naive_bayes
        - {name: naive_bayes, features: [10, 50, 200]}

  # Figure 3.6
  windows:
    sweep: {window.width: [0.01, 0.025, 0.05, 0.1, 0.2], window.average: [true, false]}

  # Figure 3.7
  trials:
    window: {width: 0.1}
    sweep: {instances: [1, 2, 5, 10], average_test: [true, false]}

  # Figure 3.8. A proposition has two sentences, and so at most two folds.
  folds:
    window: {width: 0.1}
    sweep:
      target: [voice, verb]
      cv: [leave-one-out, {folds: 8, repeats: 100}, {folds: 4, repeats: 100}, {folds: 2, repeats: 100}]
  proposition_folds:
    target: proposition
    window: {width: 0.1}
    sweep: {cv: [leave-one-out, {folds: 2, repeats: 100}]}
