# shellcheck shell=dash
# What the guest's scripts share. It is /common.sh there.

fail() { echo "FAILED: $*" >&2; exit 1; }

# mount_new FORMAT MOUNT-OPTIONS DIRECTORY: a disk of 700 MiB that can count projects.
mount_new() {
  rm -f /disk && truncate -s 700M /disk
  case $1 in
    xfs) mkfs.xfs -q /disk ;;
    ext4) /bin/mke2fs -q -t ext4 -m 0 -I 256 -O quota,project -E quotatype=prjquota /disk ;;
  esac
  mount -t "$1" -o "loop,$2" /disk "$3"
}

start_nfs_server() {
  printf 'root:x:0:0::/:/sbin/sh\n_rpc:x:100:100::/:/sbin/false\n' >/etc/passwd
  echo '127.0.0.1 localhost' >/etc/hosts
  mkdir -p /var/lib/nfs /run/rpcbind && touch /var/lib/nfs/etab /var/lib/nfs/rmtab /etc/exports
  mount -t nfsd nfsd /proc/fs/nfsd
  rpcbind
  rpc.mountd
  rpc.nfsd 2
}
