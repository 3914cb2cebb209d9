# LSF. Other keys pass through to dask-jobqueue's LSFCluster.
kind: lsf
jobs: 8                  # at most this many at once
cores: 16                # per job
memory: 32GB             # per job
walltime: "02:00:00"     # with seconds, as everywhere; a job that reaches it is replaced
# queue: normal          # `bqueues` lists them
# project: my-lab
# lsf_units: mb          # the unit of -M; by default read from lsf.conf
# interface: ib0         # the network on which nodes reach the driver
# job_script_prologue: [module load python]
driver: {walltime: "24:00:00", memory: 4GB}    # the driver's own job, for `megdask submit`
