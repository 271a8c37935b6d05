#!/bin/sh
# Builds toco-py and installs it in .venv, with the extras named in the argument (such as "test,lint").
set -eu
cd "$(dirname "$0")/.."
[ -x .venv/bin/python ] || python3 -m venv .venv
.venv/bin/python -m pip install --quiet --disable-pip-version-check ".${1:+[$1]}"
