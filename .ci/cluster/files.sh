# The network file system: MooseFS. Each host has a client of its own, which caches attributes, names and missing
# names, and whose locks the other hosts do not see.
SHARED=/run/cluster/shared
CLIENT=mfsattrcacheto=3,mfsentrycacheto=3,mfsdirentrycacheto=3,mfsnegentrycacheto=3,mfsnobsdlocks,mfsnoposixlocks

start_file_system() {
  mkdir "$SHARED" "$STATE"/{metadata,chunkserver,chunks}
  printf 'MFSM NEW' >"$STATE/metadata/metadata.mfs"
  echo "${ADDRESS[login]}/24 / rw,maproot=0" >"$STATE/exports"
  echo "$STATE/chunks" >"$STATE/disks"
  printf '%s\n' WORKING_{USER,GROUP}=root "DATA_PATH=$STATE/metadata" "EXPORTS_FILENAME=$STATE/exports" \
    >"$STATE/metadata.cfg"
  printf '%s\n' WORKING_{USER,GROUP}=root "DATA_PATH=$STATE/chunkserver" "HDD_CONF_FILENAME=$STATE/disks" \
    "MASTER_HOST=${ADDRESS[login]}" >"$STATE/chunkserver.cfg"
  file_server start
  for host in login "${NODES[@]}"; do
    on "$host" mfsmount "$SHARED" -H "${ADDRESS[login]}" -o "$CLIENT" >>"$STATE/files.log" 2>&1
  done
  chmod 1777 "$SHARED"
  mfssetgoal 1 "$SHARED" >/dev/null
  mfssettrashtime 0 "$SHARED" >/dev/null  # as on NFS, a handle of a file that was removed is stale
  await dd if="$STATE/disks" of="$SHARED/ready" conv=fsync
}

# file_server start|stop
file_server() {
  mfsmaster -c "$STATE/metadata.cfg" "$1" >>"$STATE/files.log" 2>&1
  mfschunkserver -c "$STATE/chunkserver.cfg" "$1" >>"$STATE/files.log" 2>&1
}

# A process that waits for a dead mount cannot be killed, and would keep the namespaces alive.
cut_mounts() {
  cd /
  for host in "${NODES[@]}" login; do
    on "$host" umount --no-canonicalize --force "$SHARED" 2>/dev/null || true
  done
}
