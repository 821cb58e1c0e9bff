#!/usr/bin/env bash
# Installs bkit and its peers in the virtual environment given as the argument.
set -euo pipefail
cd "$(dirname "$0")/.."
python3 -m venv "$1"
"$1/bin/pip" install -e . cma cmfrec cornac implicit lenskit myfm pandas pyarrow scikit-surprise "setuptools<81"
# Unless told, LIBMF builds without vector code and is many times slower, which is no fair peer.
flags="-O3 -march=native -DUSEAVX -DUSEOMP -fopenmp"
CFLAGS=$flags CXXFLAGS=$flags LDFLAGS=-fopenmp "$1/bin/pip" install --no-cache-dir libmf==0.9.2
