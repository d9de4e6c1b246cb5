"""``mmskel flops``"""

import argparse
from contextlib import nullcontext

from mmskel.utils.outputs import define_json_kind, reserve_output, write_json
from mmskel.utils.text import escape_control_characters
from mmskel_ext.apis.flops import ModelCost, NetworkCost, count_flops
from mmskel_ext.apis.options import parse_cfg_options

_COST_FILE = define_json_kind("FLOP count", lambda cost: {*cost} == {"parameters", "multiply_adds", "networks"})


def run_command(args: argparse.Namespace) -> int:
    inputs = [args.source, args.ann_file]
    with reserve_output(args.json, _COST_FILE, inputs, args.overwrite) if args.json else nullcontext():
        cost = count_flops(args.source, args.ann_file, args.max_clips, parse_cfg_options(args.cfg_options))
        for network in cost.networks:
            _print_network(network, args.depth)
        _print_total(cost)
        if args.json:
            write_json(args.json, _COST_FILE, cost.to_dict())
    return 0


def _print_network(network: NetworkCost, max_depth: int) -> None:
    layers = [layer for layer in network.layers if layer.name.count(".") < max_depth]
    costs = [(f"{layer.name} ({layer.type})", layer.parameters, layer.multiply_adds) for layer in layers]
    costs.append(("total", network.parameters, network.multiply_adds))
    rows = [(escape_control_characters(network.name), "parameters", "multiply-adds")]
    rows += [(name, f"{parameters:,}", f"{multiply_adds:,}") for name, parameters, multiply_adds in costs]
    width = max(len(row[0]) for row in rows)
    for name, parameters, multiply_adds in rows:
        print(f"{name:<{width}}  {parameters:>13}  {multiply_adds:>17}")
    if network.ann_file:
        print(
            f"The mean over a sample of {network.clip_count} from {escape_control_characters(network.ann_file)}, "
            f"with a standard deviation of {network.multiply_adds_std / 1e9:.3g} G."
        )
    else:
        print("For a clip of one person. With --ann-file, it is the mean over real clips.")
    if network.test_crops > 1:
        print(f"That is for one crop, and a test scores {network.test_crops} crops of each clip.")
    print()


def _print_total(cost: ModelCost) -> None:
    scope = f", summed over {len(cost.networks)} networks" if len(cost.networks) > 1 else ""
    print(f"{cost.parameters / 1e6:.3f} M parameters and {cost.multiply_adds / 1e9:.4f} G multiply-adds a clip{scope}.")
