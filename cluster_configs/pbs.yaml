# PBS Professional and OpenPBS; for Torque see torque.yaml. Other keys pass through to dask-jobqueue's PBSCluster.
kind: pbs
jobs: 8                  # at most this many at once
cores: 16                # per job
memory: 32GB             # per job
walltime: "02:00:00"     # a job that reaches it is replaced
# queue: workq           # `qstat -Q` lists them
# account: my-lab
# interface: ib0         # the network on which nodes reach the driver
# job_script_prologue: [module load python]
driver: {walltime: "24:00:00", memory: 4GB}    # the driver's own job, for `megdask submit`
