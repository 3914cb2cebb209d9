# HTCondor, on a pool whose nodes share a file system with the driver.
# Other keys pass through to dask-jobqueue's HTCondorCluster.
kind: htcondor
jobs: 32                 # at most this many at once
cores: 4                 # per job
memory: 8GB              # per job
disk: 1GB                # per job
job_extra_directives:
  should_transfer_files: "NO"
# walltime: "02:00:00"   # workers retire before this; set it where the pool evicts long jobs
# job_script_prologue: [source /etc/profile, module load python]
