# Grid Engine, with a new cell in place of the machine's own.
configure_batch_system() {
  export SGE_ROOT=/var/lib/gridengine SGE_CELL=default
  local common=$SGE_ROOT/$SGE_CELL/common spool=/var/spool/gridengine
  cp "$common/bootstrap" "$STATE/bootstrap"
  for folder in $common $spool; do mount -t tmpfs -o mode=755 tmpfs "$folder"; done
  mkdir -p $spool/{spooldb,execd,qmaster/job_scripts} /run/gridengine
  cp "$STATE/bootstrap" "$common/bootstrap"
  echo login >"$common/act_qmaster"
  /usr/share/gridengine/scripts/init_cluster $SGE_ROOT $SGE_CELL $spool/spooldb sgeadmin >"$STATE/cell.log" 2>&1
  chown -R sgeadmin: $common $spool /run/gridengine
}

start_batch_system() {
  controller start
  for host in "${!ADDRESS[@]}"; do qconf -as "$host" && qconf -ah "$host"; done >>"$STATE/cell.log" 2>&1 || true
  qconf -ssconf | sed 's/^schedule_interval .*/schedule_interval 0:0:1/' | define -Msconf
  define -Ap <<CONF
pe_name smp
slots 64
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule \$pe_slots
control_slaves FALSE
job_is_first_task TRUE
urgency_slots min
accounting_summary FALSE
qsort_args NONE
CONF
  qconf -sq | sed -E 's/^(qname) .*/\1 all.q/; s/^(hostlist) .*/\1 n1 n2/; s/^(slots) .*/\1 32/; s/^(pe_list) .*/\1 smp/
    s/^(load_thresholds) .*/\1 NONE/' | define -Aq
  for node in "${NODES[@]}"; do
    # A node finds a job's processes by a group id, and these nodes see each other's processes.
    echo "gid_range 62${node#n}00-62${node#n}99" >"$STATE/$node"
    qconf -Aconf "$STATE/$node" >>"$STATE/cell.log" 2>&1
    on "$node" /usr/lib/gridengine/sge_execd >"$STATE/$node.log" 2>&1
  done
  await nodes_are_idle
}

define() {
  cat >"$STATE/definition"
  qconf "$1" "$STATE/definition" >>"$STATE/cell.log" 2>&1
}

nodes_are_idle() {
  [ "$(qselect | wc -l)" = ${#NODES[@]} ] && ! qselect -qs u
}

# controller start|stop
controller() {
  case $1 in
    start) /usr/lib/gridengine/sge_qmaster >>"$STATE/cell.log" 2>&1 && await qconf -sh ;;
    stop) qconf -km >>"$STATE/cell.log" 2>&1 && await sh -c '! qconf -sh' ;;
  esac
}

suspend_job() { qmod -sj "$1" >>"$STATE/cell.log"; }
hold_job() { qhold "$1" >>"$STATE/cell.log"; }
