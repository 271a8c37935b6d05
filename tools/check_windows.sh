#!/usr/bin/env bash
# Cross-compiles the package for 64-bit Windows, on the path that MSVC takes through the kernels. Then it runs the kernel
# tests and tests/windows under Wine, with conda-forge's Windows Python, which it installs into FOLDER.
#
# On Debian this needs micromamba, and: g++-mingw-w64-x86-64-posix wine wine64
set -euo pipefail
cd "$(dirname "$0")/.."
prefix=$(realpath -m "${1:?usage: tools/check_windows.sh FOLDER}")
packages=$prefix/Lib/site-packages

[ -f "$prefix/python.exe" ] ||
  micromamba create --quiet --yes --prefix "$prefix" --platform win-64 --override-channels --channel conda-forge python=3.11
[ -d "$packages/pybind11" ] ||
  python3 -m pip install --quiet --target "$packages" --platform win_amd64 --python-version 3.11 --only-binary :all: \
    numpy protobuf flatbuffers ml-dtypes google-crc32c tqdm threadpoolctl ai-edge-litert \
    pytest pytest-timeout colorama pybind11

module=$prefix/_native.pyd
if [ ! -f "$module" ] || [ -n "$(find cpp src -newer "$module")" ]; then
  x86_64-w64-mingw32-g++-posix -std=c++17 -O2 -shared -static -DTOCO_STANDARD_CPP -DMS_WIN64 -Icpp -I"$prefix/include" \
    -I"$packages/pybind11/include" cpp/*.cpp src/bindings.cpp "$prefix/python311.dll" -o "$module"
fi
rm -rf "$packages/toco_py"
cp -r python/toco_py "$packages"
rm -rf "$packages/toco_py/third_party"
cp -r third_party "$packages/toco_py"
cp "$module" "$packages/toco_py/kernels"

export WINEPREFIX=$prefix/wine WINEDEBUG=-all WINEPATH=$prefix/Library/bin
export WINEDLLOVERRIDES=ucrtbase=n,b  # Wine 8 lacks functions that NumPy calls; Python comes with the real library
unset PYTHONPATH
wine "$prefix/python.exe" -m pytest --quiet --tb=short --noconftest -p no:cacheprovider tests/kernels/test_kernels.py tests/windows 2>&1 </dev/null | cat
