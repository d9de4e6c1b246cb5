"""Time the product beside its peers. A ratio above 1 means that it is faster, or smaller."""

import argparse
import importlib
import json
import os
from pathlib import Path
from typing import Any
from unittest import mock

from mmskel.utils.system import limit_openmp_spin_wait

MODULES = ("tacnn", "tacnn_recipe", "sc4d", "prepare", "commands", "exported", "scale", "video")
COLUMNS = ("ours", "peer", "ratio", "x floor", "stock peer", "ratio")


def format_row(name: str, result: dict[str, Any]) -> str:
    ours, floor = result["ours"], result.get("floor")
    distance = floor and (floor / ours if result["unit"].endswith("/s") else ours / floor)
    figures = ours, result["peer"], result["ratio"], distance, result.get("stock"), result.get("stock_ratio")
    cells = [f"{x:.{2 if x < 100 else 0}f}" if x else "" for x in figures]
    return f"{name:<40}{result['unit']:<10}" + "".join(f"{cell:>11}" for cell in cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX", help="the cases whose names start so")
    parser.add_argument("--json", type=Path, metavar="FILE")
    parser.add_argument("--ann-file", type=Path, help="a file from baselines/ntu_shaped.py; default: a synthetic one")
    parser.add_argument("--gpu", action="store_true", help="run the GPU's cases in place of the CPU's")
    args = parser.parse_args()

    with mock.patch.dict(os.environ):  # this process trains as the command does; peers keep PyTorch's default
        limit_openmp_spin_wait()
        import torch  # noqa: F401

    import synthetic_ntu
    from timing import SCRATCH_DIRECTORY

    kind = "GPU_CASES" if args.gpu else "CASES"
    cases = {
        name: case for module in MODULES for name, case in getattr(importlib.import_module(module), kind, {}).items()
    }
    selected = [name for name in cases if name.startswith(tuple(args.only))]
    if not selected:
        parser.error(f"no case starts with {' or '.join(args.only)}. The cases: {', '.join(cases)}")
    count = 12_000 if args.gpu else 1484
    ann_file = (
        args.ann_file.resolve()
        if args.ann_file
        else synthetic_ntu.write_timing_set(SCRATCH_DIRECTORY / "ntu_shaped.pkl", count)
    )
    print(f"{'case':<40}{'unit':<10}" + "".join(f"{title:>11}" for title in COLUMNS))
    results = {}
    for name in selected:
        try:
            results[name] = cases[name](ann_file)
        except ModuleNotFoundError as error:
            print(f"{name:<40}left out: its peer {error.name} is not installed (docs/reference/speed.md)")
            continue
        print(format_row(name, results[name]), flush=True)
        if args.json:
            args.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
