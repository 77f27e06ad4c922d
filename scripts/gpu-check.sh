#!/usr/bin/env bash
# The bundle's one script, where it is named `run`: tests and measures cinn on this machine's GPU.
set -uo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")

usage() {
  cat <<'END'
usage: run [--device cuda|sim] [-o DIR] [--only KERNEL]... [PART]...

  tests      every model and library kernel against NumPy, at awkward shapes
  sanitize   the library at those shapes under compute-sanitizer: memcheck, racecheck and initcheck
  bench      cinnbench over the library in bf16, then as CUDA graphs, then compile times
  peers      cinn beside PyTorch eager and Inductor; run it again to go on where its time ran out

With no PART, all run. Each stops within ten minutes, and writes to DIR (results) as it goes.
$PYTHON (python3) needs NumPy, and for peers PyTorch.
END
}

device=cuda results=results parts=() kernels=()
while (($#)); do
  case $1 in
  --device) device=${2:?needs a device} && shift ;;
  -o) results=${2:?needs a folder} && shift ;;
  --only) kernels+=("${2:?needs a kernel}") && shift ;;
  tests | sanitize | bench | peers) parts+=("$1") ;;
  -h | --help) usage && exit 0 ;;
  *) usage >&2 && exit 2 ;;
  esac
  shift
done
((${#parts[@]})) || parts=(tests sanitize bench peers)

mkdir -p "$results" || exit 1
python=${PYTHON:-python3}
CINN_CACHE_DIR=$(mktemp -d)
trap 'rm -rf "$CINN_CACHE_DIR"' EXIT
export CINN_CACHE_DIR PATH=$here/bin:$PATH:/usr/local/cuda/bin PYTHONUNBUFFERED=1
# Last, so that the machine's own libraries win.
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$here/lib
cinnc doctor | tee "$results/doctor.log" || exit 1
cinnc run rmsnorm --device "$device" --check || exit 1

readonly SKIPPED=77 TIMED_OUT=124 PART_SECONDS=570
# Runs a command for what is left of the part's time.
bounded() {
  local left=$((part_start + PART_SECONDS - SECONDS))
  ((left > 0)) || return $TIMED_OUT
  timeout --foreground -k 10 "$left" "$@"
}

chosen_kernels() { if ((${#kernels[@]})); then printf '%s\n' "${kernels[@]}"; else cinnc kernels | cut -d' ' -f1; fi; }

part_tests() {
  local filter
  filter=$(chosen_kernels | paste -sd' ' | sed 's/ / or /g')
  PYTHONPATH=$here/python PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 CINN_TEST_BIN=$here/bin CINN_TEST_DEVICE=$device \
    bounded "$python" -m pytest -q -p no:cacheprovider --tb=short -k "$filter" \
    "$here/tests/tools/test_kernels.py" "$here/tests/tools/test_models.py"
}

part_sanitize() {
  local tools=(memcheck racecheck initcheck) tool kernel wrapper log status worst=0
  if [[ $device == sim ]]; then
    tools=(sim) # it makes all three checks itself
  elif ! command -v compute-sanitizer >/dev/null; then
    echo "compute-sanitizer is not installed"
    return $SKIPPED
  fi
  for tool in "${tools[@]}"; do
    wrapper=(compute-sanitizer --tool "$tool" --error-exitcode 9 --report-api-errors no)
    [[ $tool == sim ]] && wrapper=()
    for kernel in $(chosen_kernels); do
      log=$(bounded "${wrapper[@]}" cinnc run "$kernel" --device "$device" --type T=bf16 --preset check --check 2>&1)
      status=$?
      ((status == TIMED_OUT)) && return $status
      ((status == 0)) || { worst=1 && echo "$log"; }
      printf '%-10s %-24s %s\n' "$tool" "$kernel" "$( ((status)) && echo FAILED || echo clean)"
    done
  done
  return $worst
}

part_bench() {
  local worst=0 command=(bounded cinnbench --device "$device" --type T=bf16 "${kernels[@]}")
  ((${#kernels[@]})) || command+=(--suite)
  "${command[@]}" -o "$results/bench.json" --html "$results/bench.html" || worst=$?
  [[ $device == sim ]] || "${command[@]}" --graph --no-ratios --preset count -o "$results/graph.json" || worst=$?
  "${command[@]}" --compile-time -o "$results/compile.json" || worst=$?
  return $worst
}

part_peers() {
  if ! "$python" -c 'import torch' 2>/dev/null; then
    echo "$python has no PyTorch"
    return $SKIPPED
  fi
  bounded "$python" "$here/bench/peers.py" --device "$device" --library "$here/lib/libcinn.so" \
    --minutes 8 --resume -o "$results/peers.json" "${kernels[@]}"
  local status=$?
  cinnbench --from "$results/peers.json" --html "$results/peers.html" >/dev/null
  return $status
}

run_part() {
  case $1 in
  tests) part_tests ;;
  sanitize) part_sanitize ;;
  bench) part_bench ;;
  peers) part_peers ;;
  esac
}

summary=() failed=0
for part in "${parts[@]}"; do
  printf '\n== %s\n' "$part"
  part_start=$SECONDS
  run_part "$part" 2>&1 | tee "$results/$part.log"
  case $? in
  0) verdict=passed ;;
  "$SKIPPED") verdict=skipped ;;
  "$TIMED_OUT") verdict="out of time" failed=1 ;;
  *) verdict=FAILED failed=1 ;;
  esac
  summary+=("$(printf '%-10s%-8s%-13s%5d s   %s' "$part" "$device" "$verdict" $((SECONDS - part_start)) \
    "$results/$part.log")")
done
echo
printf '%s\n' "${summary[@]}" | tee -a "$results/summary.log"
exit $failed
