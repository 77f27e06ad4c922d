# shellcheck shell=bash disable=SC2154
# ./dev arm64: cross-builds the tools for AArch64 and tests the CPU kernels under QEMU. Sourced by ./dev.

sysroot=$deps_dir/arm64
cross_dir=$build_dir/arm64

# apt gets a state of its own and only downloads, so the system's packages stay as they are.
need_sysroot() {
  local packages=(llvm-dev zlib1g-dev libzstd-dev libxxhash-dev libjson-c-dev libgomp1) state=$sysroot/apt file
  [[ $(cat "$sysroot/packages" 2>/dev/null) == "${packages[*]}" ]] && return
  say "unpacking into $sysroot, for arm64: ${packages[*]}"
  rm -rf "$sysroot"
  mkdir -p "$state"/{lists,archives}/partial
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State=$state"
    -o Dir::State::status=/dev/null -o "Dir::Cache=$state")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends "${packages[@]}"
  for file in "$state"/archives/*.deb; do dpkg-deb --extract "$file" "$sysroot"; done
  rm -rf "$state"
  # An absolute link would lead out of the sysroot.
  find "$sysroot" -lname '/*' | while read -r file; do ln -sfn "$sysroot$(readlink "$file")" "$file"; done
  echo "${packages[*]}" >"$sysroot/packages"
}

# emulate PROGRAM writes a script of the same name that runs it under QEMU.
emulate() {
  local script=$cross_dir/emulated/${1##*/}
  printf '#!/usr/bin/env bash\nexec qemu-aarch64 -L %q %q "$@"\n' "$sysroot" "$1" >"$script"
  chmod +x "$script"
}

need_packages cmake ninja-build g++-aarch64-linux-gnu qemu-user
need_python test
need_cuda
need_sysroot

# QEMU's default processor signs pointers, which is slow to emulate.
export QEMU_CPU=${QEMU_CPU:-neoverse-n1}
mkdir -p "$cross_dir/emulated"
emulate "$sysroot/usr/bin/llvm-config"
emulate "$cross_dir/bin/cinnc"
emulate "$cross_dir/bin/cinnbench"
cmake --preset "${CINN_PRESET:-release}" -B "$cross_dir" --log-level=WARNING --no-warn-unused-cli \
  -DCINN_BUILD_TESTS=OFF -DCINN_INSTALL=OFF -DCINN_MPI=OFF \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 "-DCMAKE_SYSROOT=$sysroot" \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  "-DCINN_LLVM_CONFIG=$cross_dir/emulated/llvm-config" "${cuda_options[@]}" >/dev/null
cmake --build "$cross_dir" --parallel "$jobs" --target cinnc cinnbench

(($#)) || set -- tests/tools/test_{products,product_tiles,convolutions,quantised}.py -k 'cpu or threads or test_convolutions'
CINN_TEST_BIN=$cross_dir/emulated "$venv/bin/python" -m pytest -q -p no:cacheprovider --tb=short "$@"
