# The faults that the ordinary user's tests may ask for:  $MEGDASK_TEST_ADMIN VERB ARGUMENT
cause() {
  case $1 in
    suspend) suspend_job "$2" ;;
    hold) hold_job "$2" ;;
    controller) controller "$2" ;;
    file-server) file_server "$2" ;;
    cut) ip link set "to-$2" down ;;
    join) ip link set "to-$2" up ;;
    crash) ip link set "to-$2" down && kill -KILL $(processes_on "$2") ;;
    hang-mount) kill -STOP $(processes_on "$2" mfsmount) ;;
    wake-mount) kill -CONT $(processes_on "$2" mfsmount) ;;
    *) return 1 ;;
  esac
}

# processes_on NODE [NAME], without the process that stands for the node.
processes_on() {
  local node=$(<"$STATE/$1.pid")
  pgrep --ns "$node" --nslist net "${2:-.}" | grep -vx "$node"
}

start_admin() {
  export MEGDASK_TEST_ADMIN=$STATE/admin
  mkfifo -m 600 "$STATE"/{requests,answers}
  touch "$STATE/admin.lock"
  chown $TESTER "$STATE"/{requests,answers,admin.lock}
  install -m 755 /dev/stdin "$MEGDASK_TEST_ADMIN" <<CLIENT
#!/bin/sh
exec 9>"$STATE/admin.lock" && flock 9
echo "\$*" >"$STATE/requests"
read -r status <"$STATE/answers"
exit "\$status"
CLIENT
  while read -r verb argument <"$STATE/requests"; do
    cause "$verb" "$argument" && status=0 || status=1
    echo $status >"$STATE/answers"
  done &
}
