#!/usr/bin/env bash
# Packs what a GPU machine with no network and no LLVM needs to test and measure cinn. Called by ./dev.
# usage: pack.sh BUILD-DIR PYTHON-WITH-PYTEST ARCHIVE
set -euo pipefail
build_dir=$(realpath "$1") python=$2 archive=$(realpath "$3")
limit=$((48 << 20))
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
top=$stage/cinn-bundle
mkdir -p "$top"/{bin,lib,python,runner,tests,spare/lib,spare/python}

cp "$build_dir"/bin/{cinnc,cinnbench} "$top/bin"
cp -P "$build_dir"/lib/{libcinn.so*,libcinnsim.so,libwatched_driver.so} "$top/lib"
tar -C "$build_dir/python" --exclude=cinn/lib -ch cinn cinn.dist-info | tar -C "$top/python" -x
cp -r bench kernels "$top"
cp -r tests/{gpu,models,python,tools} "$top/tests"
cp scripts/bundle/*.py "$top/runner"
cp scripts/bundle/run.sh "$top/run"
{ git describe --always --dirty 2>/dev/null || echo unknown; } >"$top/revision"

# The spares serve only where the machine lacks its own. Every machine has the C and C++ runtimes.
ldd "$build_dir/bin/cinnc" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cinn)\.so/ { print $3 }' |
  xargs -r cp -L -t "$top/spare/lib"
packages=$("$python" -c 'import pytest; print(pytest.__path__[0])')/..
for name in pytest _pytest py.py pluggy iniconfig packaging pygments exceptiongroup tomli typing_extensions.py; do
  [[ ! -e $packages/$name ]] || cp -r "$packages/$name" "$top/spare/python"
done

find "$top" -name __pycache__ -prune -exec rm -r {} +
find "$top/bin" "$top/lib" -type f -exec strip --strip-unneeded {} +
tar -C "$stage" --owner=0 --group=0 -c cinn-bundle | xz -T0 -0 >"$stage/archive"
size=$(stat -c %s "$stage/archive")
if ((size > limit)); then
  echo "dev: the bundle is $((size >> 20)) MiB, over its limit of $((limit >> 20))" >&2
  exit 1
fi
mv "$stage/archive" "$archive"
echo "$archive: $((size >> 20)) MiB. On the GPU machine: tar xf ${archive##*/} && cinn-bundle/run"
