# shellcheck shell=bash
# Finds or installs what ./dev needs: Debian packages, Python packages, and NVRTC with the CUDA headers.
# Sourced by ./dev, which sets deps_dir.

venv=${deps_dir:?}/venv
torch_env=$deps_dir/torch
outside_env=$deps_dir/outside
# shellcheck disable=SC2034 # read by ./dev
build_packages=(build-essential file cmake ninja-build pkg-config llvm-dev zlib1g-dev libzstd-dev libxml2-dev libffi-dev
  libncurses-dev libgtest-dev libxxhash-dev libjson-c-dev python3-dev libopenmpi-dev openmpi-bin)

say() { echo "dev: $*" >&2; }

need_packages() {
  # Elsewhere the user installs them, and CMake names what it cannot find.
  command -v dpkg-query >/dev/null || return 0
  local package missing=() as_root=()
  for package in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "there is no sudo; as root, run: apt-get install ${missing[*]}"
      exit 1
    fi
    as_root=(sudo)
  fi
  say "installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" \
    >/dev/null
}

need_venv() {
  [[ -x $venv/bin/pip ]] && "$venv/bin/python" -c '' 2>/dev/null && return
  python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
  say "making a Python environment in $venv"
  python3 -m venv --clear "$venv"
}

# need_python NAME... installs scripts/requirements/NAME.txt, again whenever that file changes.
need_python() {
  local name wanted
  need_venv
  for name in "$@"; do
    wanted=scripts/requirements/$name.txt
    cmp -s "$wanted" "$venv/$name.txt" && continue
    say "installing with pip into $venv: $(grep -v '^#' "$wanted" | xargs)"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --only-binary=:all: -r "$wanted"
    cp "$wanted" "$venv/$name.txt"
  done
}

# PyTorch gets an environment of its own, so that its CUDA wheels and its types reach neither the build nor mypy.
# conda-forge has a build for the CPU alone, which is a third of the size of PyPI's.
need_torch() {
  local wanted=scripts/requirements/torch.txt version
  cmp -s "$wanted" "$torch_env/torch.txt" && "$torch_env/bin/python" -c '' 2>/dev/null && return
  say "installing into $torch_env: $(grep -v '^#' "$wanted" | xargs)"
  rm -rf "$torch_env"
  version=$(sed -n 's/^torch==//p' "$wanted")
  if ! command -v micromamba >/dev/null ||
    ! micromamba create --quiet --yes --prefix "$torch_env" --override-channels --channel conda-forge python=3.12 pip \
      "pytorch=$version=cpu*" >/dev/null; then
    "$venv/bin/python" -m venv --clear "$torch_env"
  fi
  "$torch_env/bin/python" -m pip install --quiet --disable-pip-version-check --only-binary=:all: -r "$wanted"
  cp "$wanted" "$torch_env/torch.txt"
}

# Triton has an environment of its own too, which it shares with CUTLASS.
need_outside() {
  local wanted=scripts/requirements/outside.txt headers=scripts/requirements/cutlass.txt
  local install=("$outside_env/bin/python" -m pip install --quiet --disable-pip-version-check --only-binary=:all:)
  cmp -s <(cat "$wanted" "$headers") "$outside_env/outside.txt" && "$outside_env/bin/python" -c '' 2>/dev/null && return
  need_venv
  say "installing with pip into $outside_env: $(grep -hv '^#' "$wanted" "$headers" | xargs)"
  "$venv/bin/python" -m venv --clear "$outside_env"
  "${install[@]}" -r "$wanted"
  "${install[@]}" --no-deps -r "$headers"
  cat "$wanted" "$headers" >"$outside_env/outside.txt"
}

# Sets cuda_options to the CMake options that locate NVIDIA's headers.
# shellcheck disable=SC2034 # read by ./dev
need_cuda() {
  local root
  if [[ ${CINN_CUDA_WHEELS:-0} != 1 ]]; then
    for root in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda; do
      # CCCL has had its own folder since CUDA 13, the oldest that cinn is tested with.
      [[ -f $root/include/nvrtc.h && -f $root/include/cuda.h && -d $root/include/cccl ]] && break
      root=
    done
  fi
  if [[ -z ${root:-} ]]; then
    need_python cuda
    root=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/nvidia/cu13
  fi
  cuda_options=("-DCINN_CUDA_INCLUDE_DIR=$root/include" "-DCINN_CCCL_INCLUDE_DIR=$root/include/cccl")
}
