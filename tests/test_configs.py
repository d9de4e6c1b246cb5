import functools
import json
import pickle
import re
import runpy

import numpy as np
import pytest
import raw_files
import torch
import yaml
from helpers import NARROW_SC4D_OPTIONS, ROOT, run_mmaction_tool, write_edited_pickle
from mmengine import Config

from mmskel.cli import main
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.config.datasets import iter_dataset_configs
from mmskel_ext.config.loading import get_shipped_configs, load_config
from mmskel_ext.config.runs import expand_runs
from mmskel_ext.config.training_length import override_epochs
from mmskel_ext.engine import SkeletonRunner

MODEL_DIRECTORIES = sorted({path.parent for path in get_shipped_configs().values()})
PAPERS = "tacnn_ntu60_xsub tacnn_ntu60_xview tacnn_ntu120_xsub tacnn_ntu120_xset tacnn_nucla tacnn_sbu"


def convert_to_mmaction_2d(data):
    """Replace the contents of a prepared NTU file by 17 joints in pixels, as in MMAction2's 2D files."""
    records = []
    for record in data["annotations"]:
        keypoint = (500 + 100 * record["keypoint"][:, :, :17, :2]).astype(np.float16)
        records.append(
            {key: record[key] for key in ("frame_dir", "label", "total_frames")}
            | {"keypoint": keypoint, "keypoint_score": np.full_like(keypoint[..., 0], 0.8), "img_shape": (1080, 1920)}
        )
    splits = data["split"]
    data.clear()
    data.update(split=splits, annotations=records)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A directory with ``data/skeleton`` as ``mmskel prepare`` makes it from synthetic files in each raw format."""
    root = tmp_path_factory.mktemp("benchmarks")
    writers = {"ntu60": "ntu", "ntu120": "ntu", "nucla": "nucla", "sbu": "sbu", "shrec": "shrec"}
    for name, writer in writers.items():
        getattr(raw_files, f"write_{writer}_set")(root / name)
        if writer == "ntu":  # a training clip of the first camera
            raw_files.write_ntu(root / name / "S002C001P001R001A001.skeleton", raw_files.make_motion(seed=99)[None])
        output = root / f"data/skeleton/{name}_3d.pkl"
        assert main(["prepare", name, str(root / name), "-o", str(output), "--workers", "1"]) == 0
        if writer == "ntu":
            write_edited_pickle(output, output.with_name(f"{name}_2d.pkl"), convert_to_mmaction_2d)
    return root


def test_the_documented_configs_are_shipped():
    documented = f"{PAPERS} {PAPERS.replace('tacnn', 'tacnn_plus')} sc4d_ntu60_xsub sc4d_shrec14 sc4d_shrec28"
    assert set(f"{documented} tacnn_nucla_fast tacnn_sbu_fast sc4d_nucla_fast tacnn sc4d stgcnpp".split()) <= set(
        get_shipped_configs()
    )


def list_documented_configs(path):
    """Return the config names, with any ablation, that a model's README or metafile has in its code or its names."""
    models = "|".join(directory.name for directory in MODEL_DIRECTORIES)
    code = " ".join(re.findall(r"`+([^`]+)`+", path.read_text("utf-8"))) if path.suffix == ".md" else path.read_text()
    return set(re.findall(rf"(?<![\w/.-])(?:{models})(?:_\w+)?(?::\w+)?(?![\w/.])", code))


def assert_config_steps(name, ann_file, work_dir):
    narrow = {"model.backbone.base_channels": 2} if name.startswith(("sc4d", "c4d")) else {}
    narrow |= {"model.data_preprocessor.grid": 4} if name.startswith("c4d") else {}
    narrow |= {"model.backbone.base_channels": 4, "model.backbone.num_stages": 2} if name.startswith("agcn") else {}
    is_for_own_data = load_config(name).train_dataloader.dataset.ann_file is None
    cfg = configure(name, ann_file if is_for_own_data else None, work_dir, cfg_options=narrow)
    runner = SkeletonRunner.from_cfg(expand_runs(cfg, ["joint"])[-1])
    before = runner.model.cls_head.fc.weight.clone()
    loss = runner.model.train_step(
        next(iter(runner.train_dataloader)), runner.build_optim_wrapper(runner.optim_wrapper)
    )
    assert loss["loss"].isfinite() and not torch.equal(before, runner.model.cls_head.fc.weight)


@pytest.mark.parametrize("name", get_shipped_configs())
def test_every_config_builds_and_steps(name, prepared, ann_file, tmp_path, monkeypatch):
    monkeypatch.chdir(prepared)
    assert_config_steps(name, ann_file, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["tacnn_ntu60_xsub", "sc4d_ntu60_camera1", "c4d_ntu60_camera1", "hcn_ntu120_xsub", "agcn_ntu120_xsub"]
)
def test_every_ablation_is_documented_builds_and_steps(name, prepared, ann_file, tmp_path, monkeypatch):
    monkeypatch.chdir(prepared)
    path = get_shipped_configs()[name]
    for ablation in Config.fromfile(path).ablations:
        assert f":{ablation}`" in path.with_name("README.md").read_text("utf-8")
        assert_config_steps(f"{name}:{ablation}", ann_file, tmp_path / ablation)


@pytest.mark.parametrize("directory", MODEL_DIRECTORIES, ids=lambda directory: directory.name)
def test_readme_and_metafile_name_only_existing_configs(directory):
    readme_path, metafile_path = directory / "README.md", directory / "metafile.yml"
    metafile, paths = yaml.safe_load(metafile_path.read_text()), get_shipped_configs()
    (collection,) = metafile["Collections"]
    assert ROOT / collection["README"] == readme_path
    for model in metafile["Models"]:
        assert ROOT / model["Config"] == paths[model["Name"].partition(":")[0]]
        assert model["In Collection"] == collection["Name"]
    names = list_documented_configs(readme_path) | list_documented_configs(metafile_path)
    assert {model["Name"] for model in metafile["Models"]} <= names
    read_ablations = functools.cache(lambda config: Config.fromfile(paths[config]).ablations)
    for name in names:
        config, _, ablation = name.partition(":")
        assert config in paths and (not ablation or ablation in read_ablations(config)), name
    for target in re.findall(r"\]\((?!http)([^)#]+)", readme_path.read_text("utf-8")):
        assert (directory / target).exists(), target


def test_tools_train_and_test_on_prepared_ntu_files(prepared, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(prepared)
    for tool, extra_arguments in (("train", ["--epochs", "1"]), ("test", [])):
        config = str(ROOT / "configs/tacnn/tacnn_ntu120_xset.py")
        monkeypatch.setattr("sys.argv", [tool, config, "--work-dir", str(tmp_path), *extra_arguments])
        with pytest.raises(SystemExit, match="0"):
            runpy.run_path(str(ROOT / f"tools/{tool}.py"), run_name="__main__")
    assert "fused" in capsys.readouterr().out


def test_a_file_of_mmaction2s_converter_trains(tmp_path, mmskel):
    raw_files.write_ntu_set(tmp_path / "raw")
    run_mmaction_tool(
        "data/skeleton/gen_ntu_rgbd_raw.py",
        "--data-path",
        "raw",
        "--ignored-sample-path",
        "/dev/null",
        "--out-folder",
        ".",
        "--task",
        "ntu120",
    )
    mmskel("train", "tacnn_ntu120_xset", "--ann-file", "ntu120_3d.pkl", "--epochs", 1)
    assert (tmp_path / "work_dirs/tacnn_ntu120_xset/joint/final.pth").is_file()


def test_folds_are_one_command_and_are_fused_fold_by_fold(prepared, mmskel, tmp_path):
    data = ["--ann-file", prepared / "data/skeleton/sbu_3d.pkl"]
    mmskel("train", "tacnn_sbu_fast", *data, "--epochs", 1, "--no-validate")
    mmskel("test", "tacnn_sbu_fast", *data, "--json", "a.json", "--dump", "all.pkl")
    metrics = json.loads((tmp_path / "a.json").read_text())
    assert list(metrics["members"]) == ["joint"] and len(metrics["fused"]["folds"]) == 5
    assert metrics["fused"]["top1"] == pytest.approx(np.mean([fold["top1"] for fold in metrics["fused"]["folds"]]))
    assert len(pickle.loads((tmp_path / "all.pkl").read_bytes())) == 10
    mmskel("test", "tacnn_sbu_fast", "all.pkl", *data, "--json", "b.json")
    assert json.loads((tmp_path / "b.json").read_text())["fused"] == metrics["fused"]
    runs = tmp_path / "work_dirs/tacnn_sbu_fast"
    assert "was trained on 2 of the 2" in mmskel("test", runs / "fold1_joint/config.py", runs / "fold2_joint", status=1)
    mmskel("train", "tacnn_sbu_fast", *data, "--epochs", 1, "--finetune", runs, "--work-dir", "tuned")
    assert "fold3_joint/final.pth" in next(tmp_path.glob("tuned/fold3_joint/*/*.log")).read_text()


@pytest.mark.slow
def test_the_accuracy_script_trains_each_run_once_and_reports_what_test_does(prepared, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(prepared)
    script = runpy.run_path(str(ROOT / "benchmarks/accuracy.py"))
    model = script["TACNN"]._replace(
        seed=7, streams=("bone",), options=("train_cfg.max_epochs=1",), first_tested_epoch=1
    )
    script["ROWS"].update(tiny=[[model]], tiny_twice=[[model], [model]])
    monkeypatch.setattr("sys.argv", ["accuracy.py", "tiny", "--work-dir", str(tmp_path)])
    script["main"]()
    script["main"]()
    directory = model.get_directory(tmp_path)
    meta = torch.load(directory / "bone/final.pth", weights_only=True)["meta"]
    assert (meta["seed"], meta["epoch"]) == (7, 1) and len((directory / "seconds").read_text().split()) == 1
    top1 = 100 * evaluate(configure(model.config), [directory]).fused["top1"]
    output = capsys.readouterr().out
    assert f"tiny_twice: {top1:.2f} ± 0.00" in output and f"best epoch on the test split: {top1:.2f}" in output


def test_runs_for_variants_folds_and_the_development_split():
    runs = expand_runs(configure("tacnn_plus_sbu", dev=True), ["all"])
    assert len({run.work_dir for run in runs}) == 40 and runs[-1].model.backbone.vag_groups == 10
    assert [dataset.split for dataset in iter_dataset_configs(runs[-1])] == [
        "fold5_dev_train",
        "fold5_dev_val",
        "fold5_dev_val",
    ]
    assert len(expand_runs(configure("sc4d_shrec14", cfg_options=NARROW_SC4D_OPTIONS), ["all"])) == 3


def test_the_schedule_stretches_with_the_epochs():
    cfg = configure("tacnn_sbu")
    cfg = override_epochs(cfg, 80)
    assert cfg.param_scheduler[0].end == 3 and cfg.param_scheduler[1].milestones == [65, 73, 77]
