# shellcheck shell=dash
# In the guest: standalone holdall against Linux's own NFS server. Each test gets a new export.

# shellcheck source-path=SCRIPTDIR source=common.sh
. /common.sh

# configure [POOL-SETTING]
configure() {
  cat >"$home/config.toml" <<END
state_dir = "state"
[classes.nas]
parameters = { pool = "nas" }
[pools.nas]
nfs = "127.0.0.1:$export"
${1-}
END
}

# serve OPTIONS [CLIENT]
serve() { exportfs -o "no_subtree_check,$1" "${2:-127.0.0.1}:$export"; }

cli() { /bin/setpriv --reuid "$user" --regid "$user" --clear-groups holdall --config "$home/config.toml" "$@"; }

apply() {
  cli apply -f - <<END
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: db}
spec: {storageClassName: nas, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Mi}}}
END
}

# Sets $volume.
provision() {
  volume=$(apply)
  volume=${volume#127.0.0.1:}
  [ "$(dirname "$volume") $(stat -c %a "$volume")" = "$export 777" ] || fail "apply printed $volume"
}

delete() {
  cli delete claim db
  local left
  left=$(find "$export" -name 'pvc-*')
  [ -z "$left" ] || fail "left behind: $left"
}

# says STATUS WORDS COMMAND...
says() {
  local status=0 expected="$1" words="$2" output
  shift 2
  output=$("$@" 2>&1) || status=$?
  case $status:$output in
    "$expected":*"$words"*) ;;
    *) fail "expected $expected and '$words' from $*, got $status: $output" ;;
  esac
}

refused() {
  says 1 "$1" cli check
  says 1 "$1" apply
}

unwarned() {
  local output
  output=$(cli check)
  ! echo "$output" | grep 'warning.*pool nas' || fail "a needless warning"
}

a_volume_is_made_and_deleted_on_an_export_that_demands_a_privileged_port() {
  serve rw,secure,no_root_squash
  provision
  mkdir -p "$volume/$(seq -s / 40)"
  (cd "$volume" && seq 400 | xargs printf '%0200d\n' | xargs touch)
  unwarned
  delete
}

where_root_is_squashed_a_pods_private_directory_is_deleted_as_its_owner() {
  chmod 777 "$export"
  serve rw,root_squash
  provision
  says 0 'squashes root to uid 65534' cli check
  mkdir -m 700 "$volume/private" && touch "$volume/private/secret"
  chown -R 1000:1000 "$volume/private"
  delete
}

an_export_that_a_squashed_root_cannot_write_to_is_reported() {
  serve rw,root_squash
  refused no_root_squash
}

an_unprivileged_port_is_refused_until_the_export_is_insecure() {
  user=1000
  chown "$user" "$home" "$export"
  serve rw,secure
  refused 'refuses an unprivileged source port'
  serve rw,insecure
  provision
  delete
}

an_export_for_another_host_is_reported() {
  serve rw,no_root_squash 10.0.2.15
  refused 'not exported to this host'
}

a_read_only_export_is_reported() {
  serve ro,no_root_squash
  refused 'export it rw'
}

fsid_0_is_warned_of_unless_pods_use_version_3() {
  serve rw,no_root_squash,fsid=0
  says 0 'NFSv4 does not know the path' cli check
  configure 'mount_options = ["nfsvers=3"]'
  unwarned
}

# Neither the server nor holdall's state can live on the initial file system.
mount_new ext4 rw /mnt
start_nfs_server
for test in \
  a_volume_is_made_and_deleted_on_an_export_that_demands_a_privileged_port \
  where_root_is_squashed_a_pods_private_directory_is_deleted_as_its_owner \
  an_export_that_a_squashed_root_cannot_write_to_is_reported \
  an_unprivileged_port_is_refused_until_the_export_is_insecure \
  an_export_for_another_host_is_reported \
  a_read_only_export_is_reported \
  fsid_0_is_warned_of_unless_pods_use_version_3; do
  echo "test $test"
  export=$(mktemp -dp /mnt) home=$(mktemp -dp /mnt) user=0
  chmod 755 "$export"
  configure
  $test
  exportfs -ua
done
echo "all passed"
