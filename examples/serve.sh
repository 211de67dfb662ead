#!/usr/bin/env bash
# Record, tune, build, serve. Needs `kiln`, and a `python` with Kiln and PyTorch, on the PATH.
set -euo pipefail
program=$(dirname "$0")/quantised_linear.py
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

KILN_RECORD=$work/problems.txt python "$program"
kiln tune --cache-dir "$work/image" --file "$work/problems.txt" --budget 1

# With --target, this step needs no GPU.
kiln build --cache-dir "$work/image" --file "$work/problems.txt"

KILN_CACHE_DIR=$work/empty KILN_PREBUILT_DIR=$work/image KILN_NO_COMPILE=1 python "$program"
