#!/usr/bin/env bash
# Fails where a file of src/ includes a folder that its own may not. docs/architecture.md says what each folder is for.
# usage: rooms.sh FILE...
set -euo pipefail

# A folder, then what it may include besides itself, base and the public header. A * stands for any text.
declare -A may_include
while read -r folder others; do may_include[$folder]="$folder base cinn $others"; done <<'TABLE'
base
ir              ir/sharding
ir/gradient     ir
ir/sharding     ir
ir/text         ir ir/sharding
import          ir
import/ops      ir import
lower/plan      ir
lower/kernel    ir lower/plan
lower/rewrite   ir lower/plan
lower/fuse      ir lower/plan
lower/generate  ir lower/plan lower/kernel lower/fuse
lower/schedule  ir lower/plan lower/kernel lower/fuse lower/generate
lower/gpu       ir lower/plan lower/kernel lower/fuse lower/generate lower/schedule
lower/cpu       ir lower/plan lower/kernel lower/fuse lower/generate lower/schedule
lower           ir lower/*
runtime
runtime/device  runtime
runtime/run     runtime runtime/device
runtime/built   runtime runtime/device runtime/run
codegen/cuda    ir lower/plan lower/kernel
codegen/llvm    ir lower/plan lower/kernel runtime
codegen/aot     ir lower/plan runtime runtime/run
api/support     ir runtime/device runtime/run
api/module      ir ir/sharding import runtime runtime/built api/support
api/code        lower/plan lower/kernel codegen/cuda codegen/llvm api/support api/module
api/plans       ir ir/sharding lower/plan lower/kernel codegen/llvm runtime/device runtime/run api/support api/code api/module
api/mesh        ir ir/sharding api/support api/plans
api/library     api/support api/module
api/call        runtime/device api/support api/mesh api/library
api/inspect     ir lower/plan lower/fuse codegen/cuda codegen/llvm runtime/device api/support api/module api/plans api/mesh
api/build       ir codegen/aot api/support api/plans
mpi
provider
sim
sim/ptx         sim
sim/machine     sim sim/ptx
sim/driver      sim sim/ptx sim/machine
TABLE

status=0
complain() {
  echo "$1 (see $0)" >&2
  status=1
}

for file in "$@"; do
  folder=${file%/*} folder=${folder#src/}
  if [[ ! -v may_include[$folder] ]]; then
    complain "$file: $folder is not in the table"
    continue
  fi
  read -ra patterns <<<"${may_include[$folder]}"
  while IFS=: read -r line included; do
    for pattern in "${patterns[@]}"; do
      # shellcheck disable=SC2053
      [[ ${included%/*} == $pattern ]] && continue 2
    done
    complain "$file:$line: $folder may not include $included"
  done < <(grep -n '^ *# *include *"' "$file" | sed -E 's/:[^"]*"([^"]*)".*/:\1/')
done
exit $status
