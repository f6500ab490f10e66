# shellcheck shell=bash
# What tests/cluster/run and tests/bench/run share. Sourced from the repository's root.

cluster=$PWD/tests/cluster/cluster

die() { echo "$0: $*" >&2; exit 1; }

# Debian starts a package's services unless this policy forbids it. A machine's own policy stays.
install_packages() (
  policy=/usr/sbin/policy-rc.d
  if [[ ! -e $policy ]]; then
    trap 'rm -f $policy' EXIT
    printf '#!/bin/sh\nexit 101\n' >$policy && chmod +x $policy
  fi
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@"
)

# Installs whatever the cluster and the tests need and the machine lacks.
prepare() {
  ((EUID == 0)) || die "must run as root: it makes network and mount namespaces and runs a kubelet"
  local pair missing=()
  for pair in ip:iproute2 curl:curl openssl:openssl nsenter:util-linux losetup:mount mkfs.ext4:e2fsprogs \
    nft:nftables rpcbind:rpcbind ganesha.nfsd:nfs-ganesha; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  compgen -G '/usr/lib/*/ganesha/libfsalvfs.so' >/dev/null || missing+=(nfs-ganesha-vfs)
  if ((${#missing[@]})); then
    command -v apt-get >/dev/null || die "needs apt-get to install: ${missing[*]}"
    install_packages "${missing[@]}"
  fi
  "$cluster" installed || {
    command -v micromamba >/dev/null || die "needs micromamba on PATH to install Kubernetes"
    command -v apt-get >/dev/null || die "needs apt-get to fetch containerd and busybox"
    "$cluster" install
  }
}

teardown() {
  local status=$?
  # Nothing may be removed while a mount could still lead out of the directory.
  "$cluster" down "$dir" || die "could not stop the cluster in $dir"
  # A killed test can leave an immutable file behind.
  chattr -R -f -i "$dir/work" || true
  if ((status == 0)); then
    rm -rf "$dir"
  else
    find "$dir" -mindepth 1 -maxdepth 1 ! -name log -exec rm -rf {} +
    echo "$0: logs are kept in $dir/log" >&2
  fi
}

# Starts a cluster that holds the shipped RBAC and lasts until the script exits.
start_cluster() {
  # Not /tmp, which is often a tmpfs, where holdall refuses to keep data.
  local parent=${TESTBED_TMPDIR:-/var/tmp}
  [[ $(stat -fc %T "$parent") != tmpfs ]] || die "$parent is a tmpfs; set TESTBED_TMPDIR to a directory on a disk"
  dir=$(realpath "$(mktemp -dp "$parent" holdall.XXXXXX)")
  trap teardown EXIT
  trap 'exit 130' INT TERM
  "$cluster" up "$dir" "$@"
  inside kubectl apply -f config/rbac.yaml >/dev/null
}

inside() { TESTBED_DIR=$dir "$cluster" exec "$dir" "$@"; }
