# The first process of the private namespaces, which are the login host:  login.sh slurm|sge COMMAND...
set -euo pipefail
[ $$ = 1 ] || { echo "Start this through .ci/hosts: it changes the mounts and the network that it finds." >&2 && exit 1; }
system=$1 && shift
here=$(dirname "$0")
source "$here/files.sh"
source "$here/$system.sh"
source "$here/admin.sh"

NODES=(n1 n2)
declare -A ADDRESS=([login]=10.213.0.1 [n1]=10.213.0.2 [n2]=10.213.0.3)
STATE=/run/cluster
TESTER=61000

await() {
  local deadline=$((SECONDS + 180))
  until "$@" >/dev/null 2>&1; do
    if ((SECONDS > deadline)); then
      echo "Waited in vain for: $*" >&2
      tail -n 20 "$STATE"/*.log >&2
      exit 1
    fi
    sleep 0.2
  done
}

# Run a command on a host. Unlike `ip netns exec`, nsenter leaves the cgroups that slurmd reads in sight.
on() {
  nsenter --target "$(<"$STATE/$1.pid")" --net --uts --mount "${@:2}"
}

# Add lines to a file of /etc, for these hosts alone.
amend() {
  cat "/etc/$1" - >"$STATE/$1"
  mount --bind "$STATE/$1" "/etc/$1"
}

make_login_host() {
  mount -t tmpfs -o mode=755 tmpfs /run
  mount -t tmpfs tmpfs /dev/shm
  mkdir -m 755 "$STATE"
  mkdir -m 1777 "$STATE/tmp"
  install -d -o $TESTER -g $TESTER "$STATE/home"
  amend passwd <<<"tester:x:$TESTER:$TESTER::$STATE/home:/bin/bash"
  amend group <<<"tester:x:$TESTER:"
  for host in "${!ADDRESS[@]}"; do echo "${ADDRESS[$host]} $host"; done | amend hosts
  hostname login
  echo $$ >"$STATE/login.pid"
  ip link set lo up
  ip link add eth0 up type bridge
  ip address add "${ADDRESS[login]}/24" dev eth0
}

# As at many sites, the nodes' interface has another name than the login host's.
make_node() {
  unshare --net --uts --mount sh -c "hostname $1 && echo \$\$ >$STATE/$1.pid && exec sleep infinity" &
  await test -s "$STATE/$1.pid"
  ip link add "to-$1" up master eth0 type veth peer name ib0 netns "$(<"$STATE/$1.pid")"
  on "$1" sh -c "ip link set lo up && ip address add ${ADDRESS[$1]}/24 dev ib0 && ip link set ib0 up"
}

# Python or the checkout may lie in a closed folder, such as root's home. These hosts see, in its place, an open
# folder that holds nothing else.
reveal() {
  local path closed copy place depth
  path=$(realpath "$1")
  for ((depth = 2; ; depth++)); do
    closed=$(cut -d/ -f"1-$depth" <<<"$path")
    [ "$closed" != "$path" ] || return 0
    as_tester test -x "$closed" || break
  done
  copy=$(mktemp -d -p "$STATE")
  chmod 755 "$copy"
  for path in "${NEEDED[@]}"; do
    if [[ $path == "$closed"/* ]]; then
      place=$copy/${path#"$closed"/}
      if [ -d "$path" ]; then install -d "$place"; else install -D /dev/null "$place"; fi
      mount --bind "$path" "$place"
    fi
  done
  mount --rbind "$copy" "$closed"
}

as_tester() {
  setpriv --reuid=$TESTER --regid=$TESTER --clear-groups \
    env HOME="$STATE/home" USER=tester LOGNAME=tester TMPDIR="$STATE/tmp" "$@"
}

make_login_host
python=$(dirname "$(type -P "$1")")/python3
[ -x "$python" ] || python=python3
mapfile -t PREFIXES < <("$python" -c 'import sys; print(sys.prefix); print(sys.base_prefix)' | xargs -d '\n' realpath)
mapfile -t ENTRIES < <(find "$(pwd -P)" -mindepth 1 -maxdepth 1 ! -type l)
NEEDED=("${ENTRIES[@]}" "${PREFIXES[@]}")
for path in "${ENTRIES[0]}" "${PREFIXES[@]}"; do reveal "$path"; done
cd "$PWD"
configure_batch_system
for node in "${NODES[@]}"; do make_node "$node"; done
trap cut_mounts EXIT
trap 'exit 130' INT TERM
start_file_system
start_batch_system
start_admin
mkdir "$STATE/login-only" && mount -t tmpfs tmpfs "$STATE/login-only"  # which the nodes do not see

export MEGDASK_TEST_HOSTS=$system MEGDASK_TEST_SHARED=$SHARED MEGDASK_TEST_LOGIN_ONLY=$STATE/login-only
export PYTEST_ADDOPTS="${PYTEST_ADDOPTS:-} --basetemp=$SHARED/pytest -o cache_dir=$STATE/home/pytest"
export HYPOTHESIS_STORAGE_DIRECTORY=$STATE/home/hypothesis
as_tester "$@"
