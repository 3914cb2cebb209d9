# Grid Engine. Other keys pass through to dask-jobqueue's SGECluster.
kind: sge
jobs: 8                  # at most this many at once
cores: 16                # per job
memory: 32GB             # per job
job_extra_directives: [-pe smp 16]   # reserves the cores; `qconf -spl` lists your site's environments
resource_spec: mem_free=2G           # reserves the memory, per core; your site may call it m_mem_free
walltime: "02:00:00"     # a job that reaches it is replaced
# queue: all.q
# project: my-lab
# interface: ib0         # the network on which nodes reach the driver
# job_script_prologue: [module load python]
driver:                  # the driver's own job, for `megdask submit`
  job_extra_directives: []
  resource_spec: mem_free=4G
