# When do two conditions differ? Decodes each subject's trials over time, then tests the group.
#
#   megdask ingest *-epo.fif --out study.zarr
#   megdask plan jobs/starter.yaml
#   megdask run jobs/starter.yaml
study: ../study.zarr           # paths are relative to this file
output: ../results.zarr
analyses:
  condition:
    target: condition          # the epochs' event names; `megdask info study.zarr` lists other columns
    # where: {condition: [face, house]}    # pick two, if there are more
    # times: [-0.1, 0.8]                   # seconds; by default the whole epoch
    # window: {width: 0.05, stride: 0.01}  # by default each sample alone
    model: logistic
    cv: {folds: 5}
    metrics: [auc]
    permutations: 1000
    correction: cluster
