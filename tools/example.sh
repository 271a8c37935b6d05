#!/bin/sh
# Sets everything up, and converts the example graph to model.bin.
set -eu
cd "$(dirname "$0")/.."
tools/install.sh
.venv/bin/toco-py --input_file examples/where_gather.pbtxt --output_file model.bin
