# shellcheck shell=dash
# In the guest: BENCHMARK SCRATCH. Sets up what each of the benchmark's parts needs in its scratch directory, and runs it.

# shellcheck source-path=SCRIPTDIR source=common.sh
. /common.sh

bench=$1 scratch=$2
export HOLDALL_BIN=/bin/holdall
mkdir -p "$scratch"
# The kernel would write into the tables.
dmesg -n 1

# on FORMAT MOUNT-OPTIONS MECHANISM
on() {
  mount_new "$1" "$2" "$scratch"
  "$bench" --in-guest limit "$1" "$3"
  umount "$scratch"
}

on xfs prjquota 'a project quota'
on ext4 prjquota 'a project quota'
on ext4 rw 'an image'

mount_new xfs rw "$scratch"
"$bench" --in-guest reflinks
umount "$scratch"

mount_new ext4 rw "$scratch"
mkdir "$scratch/export"
start_nfs_server
exportfs -o rw,no_subtree_check,no_root_squash "127.0.0.1:$scratch/export"
mount.nfs "127.0.0.1:$scratch/export" /mnt -o nfsvers=3,nolock,proto=tcp
"$bench" --in-guest nfs "$scratch/export" /mnt
umount /mnt
