# Slurm. Its one partition is hidden, so that an ordinary user's plain `squeue` lists nothing.
configure_batch_system() {
  export SLURM_CONF=$STATE/slurm.conf
  mkdir "$STATE"/{controller,spool-n1,spool-n2}
  cat >"$SLURM_CONF" <<CONF
ClusterName=megdask
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket=$STATE/munge.socket
StateSaveLocation=$STATE/controller
SlurmdSpoolDir=$STATE/spool-%n
SlurmctldPidFile=$STATE/slurmctld.pid
SlurmdPidFile=$STATE/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory,CR_LLN
DefMemPerCPU=1000
EnforcePartLimits=ALL
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
SlurmdTimeout=150
ReturnToService=2
NodeName=n[1-2] CPUs=32 RealMemory=128000
PartitionName=normal Nodes=ALL Default=YES Hidden=YES MaxTime=1-00:00:00 State=UP
CONF
}

start_batch_system() {
  (umask 077 && head -c 128 /dev/urandom >"$STATE/munge.key")
  munged --key-file="$STATE/munge.key" --socket="$STATE/munge.socket" --pid-file="$STATE/munged.pid" \
    --seed-file="$STATE/munged.seed" --log-file="$STATE/munged.log"
  controller start
  for node in "${NODES[@]}"; do on "$node" slurmd -D >"$STATE/$node.log" 2>&1 & done
  await nodes_are_idle
}

nodes_are_idle() {
  [ "$(sinfo --all --noheader --format=%t)" = idle ]
}

# controller start|stop
controller() {
  case $1 in
    start) slurmctld -L "$STATE/controller.log" ;;
    stop) kill "$(<"$STATE/slurmctld.pid")" && await test ! -e "$STATE/slurmctld.pid" ;;
  esac
}

suspend_job() { scontrol suspend "$1"; }
hold_job() { scontrol requeuehold "$1"; }
