#!/usr/bin/env bash
# Builds tests/kernels/fuzz.cpp with the kernels, and runs it on each dispatch path.
#
#   tools/check_kernels.sh quick             the "gcc" build on a few inputs, for CI
#   tools/check_kernels.sh [full]            every build
#   tools/check_kernels.sh BUILD...          some of: gcc clang standard threads arm64 arm64-clang windows
#
# ROUNDS and SEED choose the inputs; a round is one input for each kernel.
# On Debian, "full" needs: clang libclang-rt-dev g++-aarch64-linux-gnu qemu-user g++-mingw-w64-x86-64-posix wine
# "standard" and "windows" take the path that MSVC takes, without compiler extensions.
set -euo pipefail
cd "$(dirname "$0")/.."

rounds=${ROUNDS:-10000}
case ${1:-full} in
  quick) rounds=${ROUNDS:-1000} builds=(gcc) ;;
  full) builds=(gcc clang standard threads arm64 arm64-clang windows) ;;
  *) builds=("$@") ;;
esac

directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT
sanitize=(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all)

for build in "${builds[@]}"; do
  emulator=()
  # Clang warns (pass-failed) that it cannot vectorise the loops that a sanitizer instruments.
  case $build in
    gcc) compile=(g++ -O1 "${sanitize[@]}") ;;
    clang) compile=(clang++ -O2 -Wno-pass-failed "${sanitize[@]}") ;;
    standard) compile=(g++ -O1 -pedantic -DTOCO_STANDARD_CPP "${sanitize[@]}") ;;
    windows) compile=(x86_64-w64-mingw32-g++-posix -O2 -static -DTOCO_STANDARD_CPP) emulator=(wine) ;;
    threads) compile=(clang++ -O1 -Wno-pass-failed -g1 -fsanitize=thread) ;;
    arm64) compile=(aarch64-linux-gnu-g++ -O3 -static) emulator=(qemu-aarch64) ;;
    arm64-clang) compile=(clang++ --target=aarch64-linux-gnu -O3 -static) emulator=(qemu-aarch64) ;;
    *) echo "unknown build: $build" >&2 && exit 2 ;;
  esac
  compile+=(-std=c++17 -pthread -Wall -Wextra -Werror "-I$PWD/cpp")
  printf '%s\0' "$PWD"/tests/kernels/fuzz.cpp "$PWD"/cpp/*.cpp |
    (cd "$directory" && xargs -0 -n 1 -P "$(getconf _NPROCESSORS_ONLN)" "${compile[@]}" -c)
  "${compile[@]}" "$directory"/*.o -o "$directory/fuzz.exe"

  paths=(baseline)
  [[ $build =~ ^(gcc|clang|threads)$ && $(uname -m) == x86_64 ]] && paths+=(fastest)
  for path in "${paths[@]}"; do
    printf '%s: ' "$build"
    TOCO_PY_KERNEL_ISA=$path TOCO_PY_KERNEL_THREADS=3 "${emulator[@]}" "$directory/fuzz.exe" "$rounds" "${SEED:-1}"
  done
done
