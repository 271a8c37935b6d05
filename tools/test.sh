#!/bin/sh
# Sets everything up, and runs the tests. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
tools/install.sh test
PATH="$PWD/.venv/bin:$PATH" .venv/bin/python -m pytest --quiet --numprocesses auto --maxprocesses 4 "$@"
