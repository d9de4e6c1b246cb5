#!/usr/bin/env bash
# Checks and then times everything that needs a GPU. Arguments go to run.py. SC4D's peer is spconv-triton.
set -uo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"
python=${PYTHON:-python}

"$python" -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'There is no CUDA device.')" || exit 1
"$python" -m mmskel doctor --recheck
"$python" -m pytest -q tests/engine tests/ops/sparse/test_gpu.py tests/ops/sparse/test_level.py \
    tests/models/backbones/test_sc4d.py
test_status=$?
"$python" benchmarks/run.py --gpu "$@" && exit "$test_status"
