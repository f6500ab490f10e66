# shellcheck shell=dash
# In the guest: standalone holdall on file systems that have project quota, and growing a mounted ext4.

# shellcheck source-path=SCRIPTDIR source=common.sh
. /common.sh

cli() { holdall --config /mnt/config.toml "$@"; }

# claim NAME MEBIBYTES [SPEC]
claim() {
  echo "--- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: $1}, spec: {storageClassName: $class,
    accessModes: [ReadWriteOnce], resources: {requests: {storage: $2Mi}}, ${3-}}}"
}
apply() { claim "$@" | cli apply -f - 2>/tmp/said || fail "$(cat /tmp/said)"; }
says() { grep -q "$1" /tmp/said || fail "not '$1' but: $(cat /tmp/said)"; }

# As root, with the capabilities that containerd gives a pod.
as_pod() {
  /bin/setpriv --bounding-set -all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+setpcap,+net_bind_service,+net_raw,+sys_chroot,+mknod,+audit_write,+setfcap "$@"
}

# holds DIRECTORY MEBIBYTES: it takes from 100% to 125% of that, and then refuses a write.
holds() {
  ! as_pod dd if=/dev/zero of="$1/filler" bs=1M count=300 oflag=append conv=notrunc,fsync 2>/tmp/said || fail "$1 has no limit"
  says 'No space left\|quota exceeded'
  local kibibytes=$(($(stat -c %s "$1/filler") / 1024))
  echo "  $2Mi took $((kibibytes * 100 / $2 / 1024))%"
  { [ $kibibytes -ge $(($2 * 1024)) ] && [ $kibibytes -le $(($2 * 1280)) ]; } || fail "$2Mi took $kibibytes KiB"
}

project_of() { /bin/lsattr -dp "$1" | awk '{print $1}'; }

# In KiB, as a pod's df shows it.
size_of() { echo $(($(stat -fc '%b * %S' "$1") / 1024)); }

a_writer_is_stopped_at_its_size_while_its_neighbour_writes_on_and_goes_on_after_growth() {
  local a b
  a=$(apply a 64) b=$(apply b 64)
  cli describe claim a >/tmp/said && says "yes, by $mechanism"
  holds "$a" 64
  as_pod dd if=/dev/zero of="$b/data" bs=1M count=10 conv=fsync 2>/dev/null
  cli get volumes >/tmp/said && says ' 10Mi '
  # Held open, as by a running pod.
  exec 7>>"$a/filler"
  apply a 150 >/dev/null
  holds "$a" 150
  ! claim a 690 | cli apply -f - 2>/tmp/said || fail "it grew past its pool"
  says 'cannot grow'
  exec 7>&-
  [ "$mechanism" != 'an image' ] || [ $(($(stat -c '%b * 512 - %s' "$a/../../image"))) -ge 0 ] || fail "it has holes"
  cli delete claim a b >/dev/null
}

twenty_claims_at_once_get_their_own_limits_and_a_burst_never_oversells() {
  local number size directory
  for number in $(seq 20); do claim "c$number" $((number + 4)); done | cli apply -f - 2>/dev/null >/tmp/paths
  number=4
  while read -r directory; do
    number=$((number + 1)) size=$(size_of "$directory")
    { [ "$size" -ge $((number * 1024)) ] && [ "$size" -le $((number * 1075)) ]; } || fail "${number}Mi has $size KiB"
  done </tmp/paths
  [ $number = 24 ] || fail "only $((number - 4)) were made"
  # Something else takes room too, so the capacity alone would not say.
  fallocate -l 100M /mnt/other
  ! for number in $(seq 8); do claim "d$number" 100; done | cli apply -f - 2>/tmp/said >/tmp/paths || fail "all fitted"
  says 'and the claim needs'
  size=$(($(stat -fc '%a * %S' /mnt) / 1048576 - 290 - 100 * $(wc -l </tmp/paths)))
  { [ $size -ge 0 ] && [ $size -lt 115 ]; } || fail "${size}Mi are left unpromised"
  rm /mnt/other
  cli get claims -o name | xargs holdall --config /mnt/config.toml delete >/dev/null
}

a_pod_that_changes_its_own_project_id_lifts_no_neighbours_limit() {
  local a b id
  a=$(apply a 8) b=$(apply b 8)
  id=$(project_of "$b")
  [ "$id" != "$(project_of "$a")" ] || fail "both are project $id"
  /bin/chattr -p "$id" "$a"
  apply a 16 >/dev/null
  cli delete claim a >/dev/null
  holds "$b" 8
  cli delete claim b >/dev/null
}

a_project_id_that_is_in_use_is_passed_over() {
  local wanted b origin='dataSource: {kind: PersistentVolumeClaim, name: a}'
  # It waits for its source, which gives the time to take the id that its name leads to.
  ! claim b 8 "$origin" | cli apply -f - 2>/dev/null || fail "it did not wait"
  wanted=$(cli get claim b -o json | awk -F'"' '/"uid"/ {printf "pvc-%s", $4}' | sha256sum | cut -c1-8)
  wanted=$(((1 << 30) + (0x$wanted >> 2)))
  touch /mnt/other && /bin/chattr -p $wanted /mnt/other
  apply a 8 >/dev/null
  b=$(apply b 8 "$origin")
  [ "$(project_of "$b")" = $((wanted + 1)) ] || fail "it has $(project_of "$b"), and $wanted is taken"
  rm /mnt/other
  cli delete claim a b >/dev/null
}

a_clone_has_a_limit_of_its_own() {
  local a b
  a=$(apply a 16)
  dd if=/dev/urandom of="$a/filler" bs=1M count=8 2>/dev/null
  b=$(apply b 32 'dataSource: {kind: PersistentVolumeClaim, name: a}')
  cmp "$a/filler" "$b/filler"
  [ "$format" != xfs ] || filefrag -v "$b/filler" | grep -q shared || fail "it is no reflink"
  holds "$b" 32
  cli delete claim a b >/dev/null
}

an_image_may_take_most_of_its_pool_and_still_grow() {
  local a
  a=$(apply a 400)
  apply a 480 >/dev/null
  [ "$(size_of "$a")" -ge $((480 * 1024)) ] || fail "it has $(size_of "$a") KiB"
  cli delete claim a >/dev/null
}

the_mke2fs_of_busybox_counts_as_absent() {
  mv /bin/mke2fs /bin/away
  ! claim a 8 | cli apply -f - 2>/tmp/said || fail "it made an image"
  says 'install e2fsprogs'
  mv /bin/away /bin/mke2fs
  cli delete claim a >/dev/null
}

# on FORMAT MOUNT-OPTIONS CLASS MECHANISM TEST...
on() {
  format=$1 class=$3 mechanism=$4
  mount_new "$format" "$2" /mnt
  echo 'state_dir = "state"' >/mnt/config.toml
  shift 4
  for test; do
    echo "test $test ($mechanism on $format)"
    $test
    [ -z "$(find /mnt -name 'pvc-*')" ] || fail "left behind: $(find /mnt -name 'pvc-*')"
  done
  umount /mnt
}

limit=a_writer_is_stopped_at_its_size_while_its_neighbour_writes_on_and_goes_on_after_growth
for format in xfs ext4; do
  on $format prjquota holdall 'a project quota' $limit a_clone_has_a_limit_of_its_own \
    twenty_claims_at_once_get_their_own_limits_and_a_burst_never_oversells \
    a_pod_that_changes_its_own_project_id_lifts_no_neighbours_limit a_project_id_that_is_in_use_is_passed_over
done
# It counts projects there, but enforces no limit.
on ext4 rw holdall-sized 'an image' $limit a_clone_has_a_limit_of_its_own the_mke2fs_of_busybox_counts_as_absent
on xfs rw holdall-sized 'an image' an_image_may_take_most_of_its_pool_and_still_grow
echo "all passed"
