"""``mmskel flops`` against counts that are derived by hand from the layers' shapes."""

import json
import pickle

import numpy as np
import pytest
import torch
from helpers import NARROW_SC4D_OPTIONS, POSEC3D, STGCNPP, load_mmaction_config
from mmaction.registry import MODELS
from mmengine.analysis import FlopAnalyzer
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from mmskel_ext.apis.export import export
from mmskel_ext.apis.flops import count_flops
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.compat import MMACTION_DIRECTORY
from mmskel_ext.datasets.synthetic import write_synthetic_recordings
from mmskel_ext.models import SC4D
from mmskel_ext.ops.complexity import list_layer_costs, record_multiply_adds

STOCK_CONFIG_DIRECTORY = MMACTION_DIRECTORY / ".mim/configs/skeleton"


def derive_tacnn_multiply_adds(frames, joints, channels, classes):
    """The paper's Table 14, for one person. The stem's folded bias is one more input channel."""
    cag = frames * joints * (64 * 30 + 30 * 3 * 3 + 30 * 6 + 30 * 32) + 2 * 30 * 30
    vag = frames * 32 * (joints * 30 + 30 * 5 * 9 + 30 * 10 + 30 * 32) + 2 * 30 * 30
    branch = frames * joints * (channels + 1) * 64 + cag + vag + frames // 2 * 16 * 9 * 32 * 64
    return 2 * branch + frames // 4 * 8 * 9 * 128 * 128 + frames // 8 * 4 * 9 * 128 * 256 + 512 * classes


def derive_sc4d_multiply_adds(network, rows):
    """Count the pairs of cells within a kernel of size 3 by brute force, for the ``rows`` (P, 10) of a clip."""
    cells, total = rows[rows[:, 7:].any(1), :4].long(), 0
    for index, block in enumerate(network.blocks):
        _, in_channels, out_channels = block.conv.weight.shape
        pair_count = int(((cells[:, None] - cells).abs().amax(2) <= 1).sum())
        total += (pair_count + len(cells) * (in_channels != out_channels)) * in_channels * out_channels
        if index in network.pool_after:
            cells = (cells // 2).unique(dim=0)
    return total


@pytest.mark.parametrize("engine", ["native", "reference"])
def test_paper_tacnn_without_data_counts_one_person(engine, mmskel, tmp_path):
    output = mmskel("flops", "tacnn_ntu60_xsub", "--json", "cost.json", "--cfg-options", f"model.backbone.{engine=}")
    cost = json.loads((tmp_path / "cost.json").read_text())
    assert cost["multiply_adds"] == derive_tacnn_multiply_adds(64, 25, 3, 60)
    assert "0.532 M parameters" in output and "backbone.pose.cag (CAG)" in output and "one person" in output
    layers = {layer["name"]: layer for layer in cost["networks"][0]["layers"]}
    assert layers["backbone.pose.cag.lift"]["multiply_adds"] == 64 * 25 * 64 * 30
    assert layers["cls_head"]["parameters"] == 513 * 60
    for key in ("parameters", "multiply_adds"):
        assert layers["backbone"][key] + layers["cls_head"][key] == cost[key]


def test_ann_file_needs_none_of_the_configs_splits(ann_file):
    (cost,) = count_flops("tacnn_ntu60_xsub", ann_file, max_clips=2).networks
    assert cost.clip_count == 2 and cost.multiply_adds >= derive_tacnn_multiply_adds(64, 25, 3, 60)


def test_work_dir_sums_its_streams_and_averages_over_persons(tacnn_dir, ann_file):
    model = Checkpoint.read(tacnn_dir / "joint/final.pth").build_model()
    preprocessor = model.data_preprocessor.preprocessor
    clips = [record["keypoint"] for record in pickle.loads(ann_file.read_bytes())["annotations"]]
    person_count = np.mean([len(clip) for clip in clips])
    assert person_count > 1
    per_person = derive_tacnn_multiply_adds(preprocessor.settings.clip_len, 25, preprocessor.num_channels, 0)
    single = count_flops(tacnn_dir / "joint/final.pth")
    assert single.multiply_adds == round(person_count * per_person + 512 * 8)
    fused = count_flops(tacnn_dir, max_clips=1)
    assert [network.name for network in fused.networks] == ["joint", "bone", "joint_motion"]
    assert fused.parameters == 3 * sum(weight.numel() for weight in model.parameters())


@pytest.mark.parametrize("engine", ["native", "batched", "reference"])
def test_torch_counter_counts_sparse_convolutions(engine):
    cells = (torch.rand(6, 6, 6, 6, generator=torch.Generator().manual_seed(0)) < 0.1).nonzero()
    rows = torch.cat([cells, torch.tensor([0.0, 0, 0, 1, 0, 0]).expand(len(cells), 6)], 1)
    network = SC4D(3, 2, grid=8, engine=engine).eval()
    with FlopCounterMode(display=False) as counter:
        network(rows[None])
    assert counter.get_total_flops() == 2 * derive_sc4d_multiply_adds(network, rows)


def test_sc4d_is_the_mean_over_real_clips(sc4d_dir, ann_file, tmp_path):
    data = pickle.loads(ann_file.read_bytes())
    records = data["annotations"][:24:8]
    names = [record["frame_dir"] for record in records]
    (tmp_path / "three.pkl").write_bytes(pickle.dumps({"annotations": records, "split": {"val": names}}))
    model = Checkpoint.read(sc4d_dir / "joint/final.pth").build_model()
    voxels = (model.data_preprocessor({"inputs": [record["keypoint"]]})["inputs"].data[0] for record in records)
    expected = [derive_sc4d_multiply_adds(model.backbone, rows) + model.cls_head.fc.weight.numel() for rows in voxels]
    (actual,) = count_flops(sc4d_dir / "joint", tmp_path / "three.pkl").networks
    assert (actual.multiply_adds, actual.multiply_adds_std) == (round(np.mean(expected)), round(np.std(expected)))
    assert actual.multiply_adds_std > 0


class SequenceNetwork(nn.Module):
    """Layers that PyTorch's counter misses, and one that is called twice."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 4, bidirectional=True, batch_first=True)
        self.attention = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.shared = nn.ModuleList([nn.Linear(8, 8, bias=False)] * 2)
        self.readout = nn.Parameter(torch.ones(8))

    def forward(self, x):
        x = self.attention(self.lstm(x)[0])
        return self.shared[1](self.shared[0](x))[0] @ self.readout


def test_recurrent_attention_and_shared_layers_are_counted():
    network = SequenceNetwork().eval()
    with record_multiply_adds(network) as counts:
        network(torch.randn(1, 5, 3))
    costs = {layer.name: layer for layer in list_layer_costs(network, counts)}
    expected = {
        "lstm": 2 * 5 * 4 * 4 * (3 + 4),
        "attention": 5 * (4 * 8 * 8 + 2 * 8 * 16) + 2 * 5 * 5 * 8,
        "shared": 2 * 5 * 8 * 8,
    }
    assert {name: costs[name].multiply_adds for name in expected} == expected
    assert (costs[""].multiply_adds, costs["shared"].parameters) == (sum(expected.values()) + 5 * 8, 64)
    assert torch.backends.mha.get_fastpath_enabled() and not network.lstm._forward_hooks


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tacnn", "--ann-file"),
        ("sc4d_ntu60_xsub", "ntu60_3d.pkl"),
        ("tacnn_ntu60_xsub --ann-file missing.pkl", "missing.pkl"),
        ("tacnn_nucla --ann-file DATA", "20 joints"),
        ("tacnn_ntu6_xsub", "tacnn_ntu60_xsub"),
        ("work_dirs/missing", "work_dirs/missing"),
        ("missing.pth", "no checkpoint"),
        (". --cfg-options a=1", "needs a config"),
        ("tacnn_ntu60_xsub --max-clips 0", "--max-clips"),
        ("tacnn_ntu60_xsub --json DATA", "--overwrite"),
    ],
)
def test_invalid_input_gives_a_message(command, message, ann_file, mmskel):
    assert message in mmskel("flops", *(ann_file if word == "DATA" else word for word in command.split()), status=1)


@pytest.mark.slow
def test_stock_config_agrees_with_mmengines_analyzer(ann_file, tmp_path):
    cfg = load_mmaction_config(STGCNPP, ann_file, tmp_path)
    backbone = MODELS.build(cfg.model.backbone).eval()
    analyzer = FlopAnalyzer(backbone, torch.randn(1, 2, 100, 25, 3))
    convolutions = analyzer.unsupported_ops_warnings(False).by_operator()["conv"]
    graph_products = sum(
        2 * 3 * block.gcn.out_channels * frames * 25 * 25
        for block, frames in zip(backbone.gcn, [100] * 5 + [50] * 3 + [25] * 2, strict=True)
    )
    (cost,) = count_flops(STOCK_CONFIG_DIRECTORY / STGCNPP).networks
    assert (cost.multiply_adds, cost.test_crops) == (convolutions + graph_products + 256 * 60, 10)
    cfg.model.backbone.base_channels, cfg.model.cls_head.in_channels = 18, 72
    train(configure(cfg))
    assert count_flops(tmp_path, max_clips=2) == count_flops(cfg, max_clips=2)


@pytest.mark.slow
def test_stock_configs_of_2d_data(mmskel):
    """MMAction2's model zoo lists 1.39 M and 1.95 G. Its counter includes batch normalization."""
    cost = count_flops(STOCK_CONFIG_DIRECTORY / STGCNPP.replace("3d", "2d"))
    assert round(cost.parameters / 1e6, 2) == 1.39 and cost.multiply_adds == pytest.approx(1.95e9, rel=0.02)
    assert "--ann-file" in mmskel("flops", STOCK_CONFIG_DIRECTORY / POSEC3D, status=1)


@pytest.mark.slow
def test_config_checkpoint_and_exported_file_agree(sc4d_dir, ann_file, tmp_path):
    export([sc4d_dir / "joint"], tmp_path / "model.onnx")
    expected = count_flops("sc4d", ann_file, 2, NARROW_SC4D_OPTIONS)
    assert count_flops(sc4d_dir / "joint", ann_file, 2) == expected == count_flops(tmp_path / "model.onnx", ann_file, 2)


@pytest.mark.slow
def test_detection_model_is_measured_on_windows(tmp_path):
    write_synthetic_recordings(tmp_path / "recordings.pkl", train=1, val=1)
    (cost,) = count_flops("tacnn", tmp_path / "recordings.pkl", 4).networks
    layers = {layer.name: layer for layer in cost.layers}
    assert cost.clip_count == 4 and layers["cls_head"].multiply_adds == layers["cls_head"].parameters // 513 * 512
