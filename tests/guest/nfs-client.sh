# shellcheck shell=dash
# In the guest: for each SOURCE OPTIONS, mounts as the kubelet does, and writes as a pod's user.
while [ $# -gt 0 ]; do
  mount.nfs "$1" /mnt -v -o "$2"
  /bin/setpriv --reuid 1000 --regid 1000 --clear-groups sh -ec 'mkdir -m 700 /mnt/private; cp /mnt/data /mnt/private/copy'
  umount /mnt
  shift 2
done
