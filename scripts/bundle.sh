#!/usr/bin/env bash
# Packs what a GPU machine with no network and no LLVM needs to test and measure cinn. Called by ./dev.
# usage: bundle.sh BUILD-DIR PYTHON
set -euo pipefail
build_dir=$1 python=$2
archive=$build_dir/cinn-bundle.tar.xz
limit=$((48 << 20))

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
top=$stage/cinn-bundle
mkdir -p "$top"/{bin,lib,tests}

cp "$build_dir"/bin/{cinnc,cinnbench} "$top/bin"
cp -P "$build_dir"/lib/libcinn.so* "$build_dir"/lib/libcinnsim.so* "$top/lib"
# Every machine has the C and C++ runtimes; the other libraries travel.
ldd "$build_dir/bin/cinnc" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cinn)\.so/ { print $3 }' |
  xargs -r cp -L -t "$top/lib"
find "$top/bin" "$top/lib" -type f -exec strip --strip-unneeded {} +

cp -r bench kernels "$top"
cp -r tests/tools tests/models "$top/tests"
cp scripts/gpu-check.sh "$top/run"
echo "dev: adding pytest to the bundle, with pip" >&2
"$python" -m pip install --quiet --disable-pip-version-check --no-compile --only-binary=:all: --target "$top/python" \
  --python-version 3.10 --platform any "$(grep '^pytest' scripts/requirements/test.txt)" exceptiongroup tomli
find "$top" -name __pycache__ -prune -exec rm -r {} +

tar -C "$stage" --owner=0 --group=0 -c cinn-bundle | xz -T0 -3 >"$stage/archive"
size=$(stat -c %s "$stage/archive")
if ((size > limit)); then
  echo "dev: the bundle is $((size >> 20)) MiB, over its limit of $((limit >> 20))" >&2
  exit 1
fi
mv "$stage/archive" "$archive"
echo "$archive: $((size >> 20)) MiB. On the GPU machine: tar xf cinn-bundle.tar.xz && cinn-bundle/run"
