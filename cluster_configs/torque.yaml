# Torque, which words its resources differently from PBS Professional.
# Other keys pass through to dask-jobqueue's PBSCluster.
kind: pbs
jobs: 8                  # at most this many at once
cores: 16                # per job
memory: 32GB             # per job
resource_spec: nodes=1:ppn=16,mem=32gb           # keep in step with cores and memory
walltime: "02:00:00"     # a job that reaches it is replaced
# queue: batch           # `qstat -Q` lists them
# interface: ib0         # the network on which nodes reach the driver
# job_script_prologue: [module load python]
driver:                  # the driver's own job, for `megdask submit`
  resource_spec: nodes=1:ppn=1,mem=4gb
