#!/bin/sh
# Builds toco-py and installs it in .venv, with the extras named in the argument (such as "test,lint").
set -eu
cd "$(dirname "$0")/.."
[ -x .venv/bin/python ] || python3 -m venv .venv
.venv/bin/python -m pip install --quiet --disable-pip-version-check ".${1:+[$1]}"

# The tests train networks with these. Their requirements would replace tensorflow-cpu and downgrade absl-py.
case ",${1:-}," in *,test,*)
  release=$(.venv/bin/python -m pip list --format freeze --disable-pip-version-check |
    sed -n 's/^tensorflow\([-_]cpu\)\{0,1\}==\([0-9]*\.[0-9]*\).*/\2/p' | head -n 1)
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps "tf-keras==$release.*" \
    tensorflow-model-optimization
esac
