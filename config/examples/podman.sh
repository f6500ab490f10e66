#!/bin/sh
# Gives a container a volume that outlives it. Run it from this directory.
set -eu

holdall apply -f claim.yaml
# Assigned first, so that the script stops if the volume's disk is missing.
data=$(holdall path db)
podman run --rm -v "$data":/data:Z busybox sh -c 'date >>/data/runs; cat /data/runs'
