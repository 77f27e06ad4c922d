#!/usr/bin/env bash
# Runs the examples of a Markdown page: usage: run_examples.sh FOLDER-OF-CINNC PAGE
#
# A `cinn` or `c` block is saved under the name in its first line's comment. In a `console` block, a line that starts
# with "$ " is run, and the lines after it must be its whole output.
set -euo pipefail
PATH=$(realpath "$1"):$PATH
page=$(realpath "$2")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
export CINN_CACHE_DIR=$folder/cache

# A library from a sanitized cinnc needs the sanitizers' runtimes.
read -ra flags <<<"${CINN_TEST_FLAGS:-}"
printf '#!/bin/sh\nexec %s %s "$@"\n' "$(command -v cc)" "${flags[*]}" >cc
chmod +x cc
PATH=$folder:$PATH

block='' file='' commands=0
while IFS= read -r line; do
  if [[ $line == '```'* ]]; then
    block=${line#'```'} file=''
  elif [[ $block == cinn || $block == c ]]; then
    file=${file:-${line##* }}
    printf '%s\n' "$line" >>"$file"
  elif [[ $block == console ]]; then
    printf '%s\n' "$line" >>expected
    [[ $line == '$ '* ]] || continue
    printf '%s\n' "$line" >>actual
    bash -c "${line#'$ '}" >>actual 2>&1 </dev/null || true
    commands=$((commands + 1))
  fi
done <"$page"
diff -u expected actual
echo "$commands commands gave the output shown"
