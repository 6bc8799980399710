#!/usr/bin/env bash
# The baseline of BenchmarkPreloadAgainstUpstream: the sequence of upstream's preload, less its
# calls to kubectl and yq. Usage: upstream-preload.sh REPO_URL HOST_ROOT LAUNCHER <entries
# Each entry is a line "GROUP LIST ARCHIVE".
set -euo pipefail
repo=$1 root=$2 launcher=$3
entries=$(cat)

fetch() { curl -q --silent --show-error --fail --noproxy '*' "$repo/$1" "${@:2}"; }
ctr() { "$launcher" "$root" ctr --address /run/k3s/containerd/containerd.sock --namespace k8s.io "$@"; }

import() {
  local missing
  missing=$(comm -23 <(fetch "$1" | sort) <(ctr images ls -q | sed '/^sha256/d' | sort))
  if [[ -n $missing ]]; then
    fetch "$2" | zstdcat | ctr images import --no-unpack -
  fi
}

copy() {
  local dir=$root$1 file
  mkdir -p "$dir"
  for file in "${@:2}"; do
    [[ -e $dir/${file##*/} ]] || fetch "$file" --output "$dir/${file##*/}"
  done
}

each() {
  local group list archive
  while read -r -u 3 group list archive; do
    if [[ $group == "$1" ]]; then "${@:2}" "$list" "$archive"; fi
  done 3<<<"$entries"
}

fetch harvester-release.yaml >/dev/null
fetch bundle/metadata.yaml >/dev/null
each common import
each rke2 import
each rke2 copy /var/lib/rancher/rke2/agent/images
each agent copy /var/lib/rancher/agent/images
