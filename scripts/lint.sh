#!/usr/bin/env bash
# Runs every linter, or every formatter, over the given files or the whole project. Called by ./dev.
# usage: lint.sh lint|format BUILD-DIR JOBS [FILE]...
set -euo pipefail
mode=$1 build_dir=$2 jobs=$3
shift 3

files=("$@")
if ((${#files[@]} == 0)); then
  mapfile -t files < <(find dev .ci bench examples include python scripts src tests tools -type f -not -path '*/__pycache__/*' | sort)
fi

c_files=() units=() test_units=() python_files=() python_sources=() shell_files=() roomed_files=()
for file in "${files[@]}"; do
  case $file in
  examples/*.c | examples/*.cpp) c_files+=("$file") ;; # a project of their own, so not in compile_commands.json
  *.c) c_files+=("$file") units+=("$file") ;;
  *.cc | *.cpp) c_files+=("$file") test_units+=("$file") ;;
  *.h) c_files+=("$file") ;;
  tests/*.py) python_files+=("$file") ;;
  *.py | *.pyi) python_files+=("$file") python_sources+=("$file") ;;
  *.sh | dev | .ci/run) shell_files+=("$file") ;;
  esac
  if [[ $file == src/*.[ch] ]]; then roomed_files+=("$file"); fi
done

failed=()
# step COUNT NAME COMMAND... runs a tool that has COUNT files to look at. One failure hides no other.
step() {
  local count=$1 name=$2
  shift 2
  ((count)) || return 0
  echo "$name: $count files"
  "$@" || failed+=("$name")
}

# tidy EXTRA-CHECKS FILE..., the largest first so that the jobs end together.
tidy() {
  local checks=$1
  shift
  stat -c '%s %n' "$@" | sort -rn | cut -d' ' -f2- |
    xargs -d '\n' -n 1 -P "$jobs" clang-tidy -p "$build_dir" --quiet "--checks=$checks" 2>&1 |
    { grep -Ev '^[0-9]+ warnings? generated\.$' || true; }
}

if [[ $mode == format ]]; then
  step ${#c_files[@]} clang-format clang-format -i "${c_files[@]}"
  step ${#python_files[@]} "ruff format" ruff format --quiet "${python_files[@]}"
else
  step ${#c_files[@]} clang-format clang-format --dry-run --Werror "${c_files[@]}"
  step ${#python_files[@]} "ruff format" ruff format --quiet --check "${python_files[@]}"
  step ${#python_files[@]} ruff ruff check --quiet "${python_files[@]}"
  step ${#python_sources[@]} mypy mypy --no-error-summary "${python_sources[@]}"
  step ${#shell_files[@]} shellcheck shellcheck --external-sources "${shell_files[@]}"
  step ${#roomed_files[@]} rooms scripts/rooms.sh "${roomed_files[@]}"
  step ${#units[@]} "clang-tidy (C)" tidy "" "${units[@]}"
  # The analyzer takes minutes over googletest's macros.
  step ${#test_units[@]} "clang-tidy (C++)" tidy "-clang-analyzer-*" "${test_units[@]}"
fi

if ((${#failed[@]})); then
  printf 'failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
