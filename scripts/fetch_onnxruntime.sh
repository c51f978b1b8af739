#!/bin/sh
# Usage: fetch_onnxruntime.sh FOLDER. Installs the headers that the provider for ONNX Runtime needs.
set -eu

[ -d "$1/include" ] && exit
if ! command -v micromamba >/dev/null; then
  echo "Without micromamba, the provider for ONNX Runtime is built only if CMake finds its headers."
  exit
fi
micromamba create --yes --quiet --prefix "$(realpath -m "$1")" --override-channels \
  --channel conda-forge --no-deps 'onnxruntime-cpp=1.24.2=*cpu*'
