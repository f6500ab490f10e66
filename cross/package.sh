# shellcheck shell=bash disable=SC2154  # Sourced by ./build, which sets $work.
# OCI image archives and k3s bundles, made without a container engine.

version=$(sed -n '0,/^version = /s/^version = "\(.*\)"/\1/p' Cargo.toml)
# The name that `holdall manifests` uses. The .internal domain is never on the Internet.
reference=holdall.internal/holdall:$version
media=application/vnd.oci.image

# A tar stream that depends on nothing but its files' names, modes and contents.
plain_tar() { tar --create --format=ustar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner "$@"; }

# blob MEDIA-TYPE: stores stdin in $layout, and prints the fields of its descriptor.
blob() {
  local draft sum
  draft=$(mktemp -p "$work")
  cat >"$draft"
  sum=$(sha256sum <"$draft" | cut -c1-64)
  install -D -m 644 "$draft" "$layout/blobs/sha256/$sum"
  printf '"mediaType":"%s","digest":"sha256:%s","size":%s' "$1" "$sum" "$(stat -c %s "$draft")"
}

# Stores the image of one target, and prints the fields of its descriptor.
manifest() {
  local platform root=$work/root-$1 layer settings
  case $1 in
    x86_64-*) platform='"architecture":"amd64","os":"linux"' ;;
    aarch64-*) platform='"architecture":"arm64","os":"linux"' ;;
    armv7-*) platform='"architecture":"arm","os":"linux","variant":"v7"' ;;
  esac
  install -D -m 755 "dist/holdall-$1" "$root/bin/holdall"
  plain_tar -C "$root" bin >"$work/layer.tar"
  layer=$(gzip -9n <"$work/layer.tar" | blob "$media.layer.v1.tar+gzip")
  settings=$(
    printf '{%s,"config":{"Env":["PATH=/bin"],"Entrypoint":["holdall"],"Cmd":["run"]},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
      "$platform" "$(sha256sum <"$work/layer.tar" | cut -c1-64)" | blob "$media.config.v1+json"
  )
  printf '{"schemaVersion":2,"mediaType":"%s","config":{%s},"layers":[{%s}]}' "$media.manifest.v1+json" "$settings" "$layer" |
    blob "$media.manifest.v1+json"
  printf ',"platform":{%s}' "$platform"
}

index() { printf '{"schemaVersion":2,"mediaType":"%s","manifests":[%s]}' "$media.index.v1+json" "$1"; }

# image OUTPUT TARGET...
image() {
  local output=$1 layout target top=''
  shift
  layout=$(mktemp -dp "$work")
  if (($# == 1)); then
    top=$(manifest "$1")
  else
    for target; do top+=",{$(manifest "$target")}"; done
    top=$(index "${top#,}" | blob "$media.index.v1+json")
  fi
  index "{$top,\"annotations\":{\"io.containerd.image.name\":\"$reference\",\"org.opencontainers.image.ref.name\":\"$version\"}}" \
    >"$layout/index.json"
  echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
  plain_tar -C "$layout" oci-layout index.json blobs >"$output"
}

# bundle OUTPUT MANIFEST IMAGE
bundle() {
  local root=$work/bundle k3s=var/lib/rancher/k3s
  local files=("$k3s/agent/images/holdall.tar" "$k3s/server/manifests/holdall.yaml")
  install -D -m 600 "$3" "$root/${files[0]}"
  install -D -m 600 "$2" "$root/${files[1]}"
  # Files only: an entry for a directory would change the mode of the one that is there.
  plain_tar -C "$root" "${files[@]}" | gzip -9n >"$1"
}
