#!/usr/bin/env bash
# Compiles a fused RMSNorm once and runs it at several shapes: on the GPU simulator, then on the GPU or else the CPU.
# usage: demo.sh CINNC
set -euo pipefail
cinnc=$1

show() {
  local title=$1
  shift
  printf '\n== %s\n$ cinnc %s\n\n' "$title" "$*"
  "$cinnc" "$@"
}

show "The function. Its dims, rows and h, are symbols." kernels rmsnorm | grep -v '^# @' | cat -s
show "The kernel that serves rows of 4096. Both dims are its parameters." \
  emit rmsnorm --type T=bf16 --shape rows=7,h=4096 --stage cuda
show "Nine shapes, each checked against the interpreter, from one plan." \
  run rmsnorm --type T=bf16 --device sim --check --no-cache --dim rows=0,1,37 --dim h=1,1023,4096
show "The same on this machine: its GPU if it has one, else its CPU." \
  run rmsnorm --type T=bf16 --check --no-cache --dim rows=0,1,37 --dim h=1,1023,4096
