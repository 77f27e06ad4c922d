#!/usr/bin/env bash
# Builds the wheel, and has auditwheel check and tag it. Called by ./dev.
# usage: wheel.sh FOLDER
set -euo pipefail
plain=$(mktemp -d)
trap 'rm -rf "$plain"' EXIT
python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$plain" "$(dirname "${BASH_SOURCE[0]}")/.."
auditwheel repair --wheel-dir "$1" "$plain"/*.whl
