#!/bin/sh
# Installs Mesa's software Vulkan driver into a folder. The tests run LiteRT's GPU accelerator on it
# when MESA_PREFIX names that folder.
set -eu
prefix=${1:?usage: tools/install_mesa.sh FOLDER}
if [ ! -d "$prefix/share/vulkan/icd.d" ]; then
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
        mesa-lavapipe libvulkan-loader
fi
