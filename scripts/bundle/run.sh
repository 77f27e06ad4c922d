#!/usr/bin/env bash
# The bundle's one command, where it is named `run`.
exec "${PYTHON:-python3}" -B "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/runner/main.py" "$@"
