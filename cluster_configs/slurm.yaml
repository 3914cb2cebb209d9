# Slurm. Other keys pass through to dask-jobqueue's SLURMCluster.
kind: slurm
jobs: 8                  # at most this many at once
cores: 16                # per job
memory: 32GB             # per job
walltime: "02:00:00"     # a job that reaches it is replaced
# queue: normal          # the partition; `sinfo` lists them
# account: my-lab
# interface: ib0         # the network on which nodes reach the driver
# job_script_prologue: [module load python]
# job_extra_directives: [--qos=normal]
# job_directives_skip: [--mem]       # where the site refuses --mem
driver: {walltime: "24:00:00", memory: 4GB}    # the driver's own job, for `megdask submit`
