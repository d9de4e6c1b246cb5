import json
import os
import pickle
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from helpers import (
    NARROW_SC4D_OPTIONS,
    ROOT,
    SMALL_BATCH_OPTIONS,
    format_cfg_options,
    have_equal_weights,
    load_weights,
    make_clip,
    write_edited_pickle,
)

from mmskel_ext import InputError, load_model
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.checkpoints import files
from mmskel_ext.engine import SafeCheckpointHook
from mmskel_ext.models.recognizer import SkeletonRecognizer


@pytest.fixture(params=["tacnn", "sc4d"])
def make_config(request, ann_file, tmp_path):
    def build_config(directory="run", file=ann_file, **overrides):
        narrow_options = NARROW_SC4D_OPTIONS if request.param == "sc4d" else {}
        return configure(
            request.param, file, tmp_path / directory, cfg_options=SMALL_BATCH_OPTIONS | narrow_options | overrides
        )

    return build_config


def test_seed_determines_weights_regardless_of_validation(make_config):
    (first,) = train(make_config("a"), epochs=2, seed=5)
    assert have_equal_weights(first, *train(make_config("b", **{"train_cfg.val_interval": 1}), epochs=2, seed=5))
    assert not have_equal_weights(first, *train(make_config("c"), epochs=2, seed=6))


def test_streams_resume_exactly_and_skip_a_truncated_checkpoint(make_config, tmp_path, monkeypatch):
    streams, save_epoch = ["joint", "bone", "joint_motion"], SafeCheckpointHook.after_train_epoch
    uninterrupted = train(make_config("uninterrupted"), streams, epochs=3, seed=4)

    def save_and_interrupt(hook, runner):
        save_epoch(hook, runner)
        if runner.work_dir.endswith("bone") and runner.epoch == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SafeCheckpointHook, "after_train_epoch", save_and_interrupt)
        train(make_config(), streams, epochs=3, seed=4)
    os.truncate(tmp_path / "run/bone/epoch_2.pth", 999)
    final_mtime = (tmp_path / "run/joint/final.pth").stat().st_mtime_ns
    assert all(map(have_equal_weights, uninterrupted, train(make_config(), streams, resume=True)))
    assert (tmp_path / "run/joint/final.pth").stat().st_mtime_ns == final_mtime
    assert sorted(path.name for path in tmp_path.glob("run/bone/*.pth")) == ["epoch_2.pth", "epoch_3.pth", "final.pth"]


@pytest.mark.slow
def test_sigterm_prints_a_hint_and_the_run_resumes_exactly(ann_file, tmp_path, mmskel):
    command = ["train", "tacnn", "--ann-file", str(ann_file), "--epochs", "12"]
    environment = {**os.environ, "OMP_NUM_THREADS": str(torch.get_num_threads())}
    child = subprocess.Popen([sys.executable, "-m", "mmskel", *command], stderr=subprocess.PIPE, env=environment)
    while not list(tmp_path.glob("work_dirs/tacnn/joint/epoch_*")) and child.poll() is None:
        time.sleep(0.01)
    child.send_signal(signal.SIGTERM)
    stderr = child.communicate()[1].decode()
    assert "--resume" in stderr and "Traceback" not in stderr
    mmskel(*command, "--resume")
    mmskel(*command, "--work-dir", "uninterrupted")
    assert have_equal_weights("work_dirs/tacnn/joint/final.pth", "uninterrupted/joint/final.pth")


def test_full_disk_keeps_the_last_checkpoint(make_config, tmp_path, monkeypatch):
    save_epoch = torch.save

    def save_until_disk_full(contents, file):
        if contents["meta"]["epoch"] == 2:
            file.write(b"half")
            raise OSError(28, "No space left on device")
        save_epoch(contents, file)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="disk is full"):
        patch.setattr(files.torch, "save", save_until_disk_full)
        train(make_config(), epochs=2)
    assert [path.name for path in tmp_path.glob("run/joint/*epoch*")] == ["epoch_1.pth"]
    assert have_equal_weights(*train(make_config(), resume=True), *train(make_config("uninterrupted"), epochs=2))


def test_run_needs_overwrite_to_be_replaced_and_can_be_extended(make_config):
    (final,) = train(make_config(), epochs=1)
    stored_files = {path: path.read_bytes() for path in final.parent.iterdir() if path.is_file()}
    with pytest.raises(InputError, match="already contains a run"):
        train(make_config(), ["bone", "joint"], epochs=2)
    assert all(path.read_bytes() == contents for path, contents in stored_files.items())
    train(make_config(), epochs=3, resume=True)
    assert torch.load(final, weights_only=True)["meta"]["epoch"] == 3
    train(make_config(), epochs=1, overwrite=True)
    assert sorted(path.name for path in final.parent.glob("*.pth")) == ["epoch_1.pth", "final.pth"]


def test_failed_overwrite_keeps_all_files(make_config):
    (final,) = train(make_config(), epochs=1)
    stored_files = {path: path.read_bytes() for path in final.parent.iterdir() if path.is_file()}
    with pytest.raises(InputError, match="optim_wrapper"):
        train(make_config(**{"optim_wrapper.optimizer.type": "Unknown"}), overwrite=True)
    assert all(path.read_bytes() == contents for path, contents in stored_files.items())


def test_named_checkpoint_resumes_only_its_stream_and_keeps_other_runs(trained, ann_file, tmp_path):
    name, work_dir = trained
    cfg = configure(
        name, ann_file, tmp_path, cfg_options=SMALL_BATCH_OPTIONS | (NARROW_SC4D_OPTIONS if name == "sc4d" else {})
    )
    checkpoint_path = files.list_resumable_checkpoints(work_dir / "bone")[1]
    with pytest.raises(InputError, match="'stream': 'bone'"):
        train(cfg, resume=checkpoint_path)
    assert have_equal_weights(*train(cfg, ["bone"], resume=checkpoint_path), work_dir / "bone/final.pth")
    with pytest.raises(InputError, match="already contains a run"):
        train(cfg, ["bone"], resume=checkpoint_path)


def test_resumed_runs_keep_their_lengths_in_a_moved_work_directory(make_config, tmp_path):
    train(make_config(), ["joint"], epochs=1)
    train(make_config(), ["bone"], epochs=2)
    (tmp_path / "run").rename(tmp_path / "moved")
    finals = train(configure(tmp_path / "moved/joint/config.py"), ["bone", "joint", "joint_motion"], resume=True)
    assert [path.parents[1].name for path in finals] == ["moved"] * 3
    assert [torch.load(path)["meta"]["epoch"] for path in finals] == [2, 1, 2]


def test_stored_config_rejects_data_with_other_class_names(tacnn_dir, ann_file, tmp_path):
    other_file = write_edited_pickle(
        ann_file, tmp_path / "other.pkl", lambda data: data["mmskel"]["classes"]["label"].reverse()
    )
    with pytest.raises(InputError, match="classes=None"):
        train(configure(tacnn_dir / "joint/config.py", other_file, tmp_path))


def test_nan_loss_stops_training_and_keeps_the_last_valid_checkpoint(make_config, tmp_path):
    cfg = make_config(
        param_scheduler=[dict(type="MultiStepLR", milestones=[1], gamma=1e36)], **{"train_cfg.max_epochs": 4}
    )
    with pytest.raises(InputError, match=r"NaN.*epoch_1\.pth"):
        train(cfg)
    assert all(value.isfinite().all() for value in load_weights(tmp_path / "run/joint/epoch_1.pth").values())
    assert not (tmp_path / "run/joint/final.pth").exists()


def test_empty_clips_are_skipped_and_logged(make_config, ann_file, tmp_path, capsys):
    def empty_two_clips(data):
        data["annotations"][0]["keypoint"] = np.zeros((1, 0, 25, 3))
        data["annotations"][1]["keypoint"][:] = np.nan

    train(make_config(file=write_edited_pickle(ann_file, tmp_path / "empty.pkl", empty_two_clips)), epochs=1)
    assert "['train_wave_0', 'train_clap_0']" in capsys.readouterr().out


def test_fine_tuning_on_other_classes_keeps_the_backbone(trained, ann_file, mmskel, tmp_path):
    name, work_dir = trained

    def reduce_to_three_classes(data):
        data["mmskel"]["classes"]["label"] = ["{{ fileDirname }}", "=SUM(A1)", "<b>é $x^$\x1b"]
        for record in data["annotations"]:
            record["label"] %= 3

    frozen_options = {
        "param_scheduler": None,
        "optim_wrapper.optimizer.lr": 0.0,
        **(NARROW_SC4D_OPTIONS if name == "sc4d" else {}),
    }
    data_arguments = [
        "--ann-file",
        write_edited_pickle(ann_file, "three.pkl", reduce_to_three_classes),
        "--work-dir",
        "new",
    ]
    output = mmskel(
        "train",
        name,
        *data_arguments,
        "--finetune",
        work_dir,
        "--stream",
        "bone",
        "--epochs",
        1,
        *format_cfg_options(frozen_options),
    )
    assert "the head is new" in output and "mmskel test" in output
    source_weights, tuned_weights = load_weights(work_dir / "bone/final.pth"), load_weights("new/bone/final.pth")
    assert all(
        torch.equal(source_weights[key], tuned_weights[key])
        for key in source_weights
        if key.startswith("backbone") and key.endswith("weight")
    )
    assert (
        configure("new/bone/config.py").model.classes
        == load_model("new").classes
        == ["{{ fileDirname }}", "=SUM(A1)", "<b>é $x^$\x1b"]
    )
    assert "\x1b" not in mmskel("test", name, *data_arguments)
    assert '"\'=SUM(A1)"' in (tmp_path / "new/report/per_class.csv").read_text()


@pytest.mark.parametrize("has_confidence", [False, True])
def test_2d_pixel_coordinates_train_and_predict(has_confidence, make_config, ann_file, tmp_path):
    def project_to_2d(data):
        data["mmskel"]["layout"]["channels"] = "xyc" if has_confidence else "xy"
        for record in data["annotations"]:
            record["keypoint"] = (300 - 100 * record["keypoint"][..., :2]).astype(int)
            record.update({"keypoint_score": np.full(record["keypoint"].shape[:3], 0.9)} if has_confidence else {})

    model = load_model(
        *train(make_config(file=write_edited_pickle(ann_file, tmp_path / "2d.pkl", project_to_2d)), epochs=1)
    )
    pixels = 300 - 100 * make_clip()[..., :2]
    assert model.predict(np.insert(pixels, 2, 0.8, -1) if has_confidence else pixels).label is not None
    with pytest.raises(InputError):
        model.predict(make_clip() * 1000)


def test_amp_computes_in_bfloat16_and_approximates_float32(make_config, monkeypatch):
    """An explicit dtype enables emulation on hardware without bfloat16."""
    uses_bfloat16, loss = [], SkeletonRecognizer.loss

    def record_dtype(model, inputs, *args):
        device = inputs.labels.device.type
        uses_bfloat16.append(torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16)
        return loss(model, inputs, *args)

    monkeypatch.setattr(SkeletonRecognizer, "loss", record_dtype)
    engine = {"model.backbone.engine": "reference"}  # the native engines may keep float32
    (bfloat16_path,) = train(make_config("half", **engine, **{"optim_wrapper.dtype": "bfloat16"}), epochs=1, amp=True)
    (float32_path,) = train(make_config("full", **engine), epochs=1)
    assert uses_bfloat16 == [True] * 3 + [False] * 3 and not have_equal_weights(bfloat16_path, float32_path)
    np.testing.assert_allclose(
        *(load_model(path).predict(make_clip()).scores for path in (bfloat16_path, float32_path)), atol=0.05
    )


def test_resume_executes_no_code_from_a_checkpoint(make_config, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    train(make_config(), epochs=1)
    path = tmp_path / "run/joint/epoch_1.pth"
    contents = torch.load(path, weights_only=True)
    contents["meta"].update(dict.fromkeys(("cfg", "config"), f"open({str(tmp_path / 'ran')!r}, 'w')"))
    torch.save(contents, path)
    train(make_config(), epochs=2, resume=path)
    torch.save({**contents, "optimizer": Payload()}, path)
    with pytest.raises(InputError):
        train(make_config(), epochs=2, resume=path)
    (tmp_path / "bad.pkl").write_bytes(pickle.dumps(Payload()))
    stock = make_config("stock", tmp_path / "bad.pkl")
    for loader in (stock.train_dataloader, stock.val_dataloader, stock.test_dataloader):
        loader.dataset.update(type="mmaction.PoseDataset", pipeline=[])
    with pytest.raises(InputError):
        train(stock)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "edit_metadata",
    [
        lambda metadata: metadata["backbone"].update(type="os.system"),
        lambda metadata: metadata["backbone"].update(init_cfg={"type": "os.system"}, base_channels=256, num_joints=900),
        lambda metadata: metadata["preprocessing"].update(clip_len=10**9),
        lambda metadata: metadata["preprocessing"].update(facing="ab"),
        lambda metadata: metadata.update(version=5),
        lambda metadata: metadata.update(classes=None),
        lambda metadata: metadata["layout"].update(channels=None),
    ],
)
def test_metadata_outside_the_schema_is_rejected(edit_metadata, trained, tmp_path):
    contents = torch.load(trained[1] / "joint/final.pth", weights_only=True)
    metadata = json.loads(bytes(contents["state_dict"]["description"].tolist()))
    edit_metadata(metadata)
    contents["state_dict"]["description"] = torch.tensor(list(json.dumps(metadata).encode()), dtype=torch.uint8)
    torch.save(contents, tmp_path / "bad.pth")
    with pytest.raises(InputError, match=r"bad\.pth"):
        load_model(tmp_path / "bad.pth")


@pytest.mark.slow
def test_two_ranks_train_on_disjoint_clips_and_evaluate_like_one(ann_file, tmp_path):
    write_edited_pickle(
        ann_file, tmp_path / "data.pkl", lambda data: [data["split"][name].pop() for name in ("train", "val")]
    )
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={20000 + os.getpid() % 20000}",
    ]
    result = subprocess.run([*torchrun, ROOT / "tests/two_ranks.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    indices_by_rank = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1)]
    assert len(indices_by_rank[0]) == len(indices_by_rank[1]) == 11 and not set(indices_by_rank[0]) & set(
        indices_by_rank[1]
    )
    for name in ("tacnn", "sc4d"):
        expected = evaluate(configure(name, tmp_path / "data.pkl", tmp_path / name))
        assert json.loads((tmp_path / f"{name}.json").read_text()) == {
            "members": expected.members,
            "fused": expected.fused,
        }


def test_tensor_larger_than_its_storage_is_rejected(tacnn_dir, tmp_path):
    contents = torch.load(tacnn_dir / "joint/final.pth")
    contents["state_dict"]["description"] = torch.zeros(1, dtype=torch.uint8).expand(10**15)
    torch.save(contents, tmp_path / "bad.pth")
    with pytest.raises(InputError, match="exceeds its storage"):
        load_model(tmp_path / "bad.pth")
