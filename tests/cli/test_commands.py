import signal
import subprocess
import sys
import time
from functools import partial

import pytest
from helpers import ROOT

from mmskel_ext.apis import demo


def test_help_imports_no_torch():
    program = "import sys; sys.modules['torch'] = None; import mmskel.cli as m; m.main(['train', '--help'])"
    process = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert "--stream" in process.stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train tacnn_ntu120_xset", "mmskel prepare ntu120"),
        ("train tacnn", "--ann-file"),
        ("train tacnn_ntu12_xset", "tacnn_ntu120_xset"),
        ("train tacnn_nucla --ann-file DATA", "20 joints"),
        ("train tacnn_ntu60_xsub --ann-file DATA", "train, val"),
        ("train tacnn --ann-file DATA --stream bones", "joint_motion"),
        ("train tacnn --ann-file DATA --epochs 0", "epochs"),
        ("train tacnn --ann-file DATA --cfg-options model.cls_head.num_classes=7", "Labels start at 0"),
        ("train tacnn --ann-file DATA --cfg-options model.data_preprocessor.cliplen=7", "clip_len"),
        ("train tacnn --ann-file DATA --cfg-options model.data_preprocessor.clip_len=7", "16 or more"),
        ("train tacnn --ann-file DATA --cfg-options model.backbone.groups=7", "groups"),
        ("train sc4d --ann-file DATA --cfg-options model.backbone.kernel_size=99", "kernel_size"),
        ("train sc4d --ann-file DATA --cfg-options model.data_preprocessor.grid=99999", "grid"),
        ("train sc4d --ann-file DATA --cfg-options model.backbone.engine=other", "native"),
        ("train tacnn --ann-file DATA --cfg-options train_cfg.max_epoch=3", "max_epoch"),
        ("train tacnn --ann-file DATA --cfg-options train_dataloader.batch_size=0", "batch_size"),
        ("train tacnn --ann-file DATA --cfg-options model.data_preprocessor.augment.shift=big", "shift"),
        ("test tacnn --ann-file DATA", "Train first"),
        ("test tacnn DATA --ann-file DATA", "score dump"),
        ("test tacnn --ann-file DATA --cfg-options test_dataloader.dataset.indices=3", "entire split"),
        ("train tacnn --ann-file DATA --jobs 0", "--jobs"),
        ("predict nothing clip.npy", "no model"),
        ("predict DATA clip.npy", "synthetic.pkl"),
        ("export . -o model.onnx", "no finished run"),
    ],
)
def test_invalid_input_gives_a_message_without_a_traceback(command, message, ann_file, mmskel):
    output = mmskel(*(ann_file if token == "DATA" else token for token in command.split()), status=1)
    assert message in output and "Traceback" not in output


@pytest.mark.parametrize("model", ["tacnn", "sc4d"])
def test_demo_prints_its_table(model, mmskel, monkeypatch):
    write_clips = demo.write_synthetic_set
    monkeypatch.setattr(demo, "write_synthetic_set", partial(write_clips, train=1, val=1))
    monkeypatch.setitem(demo._CLASSIFICATION_EPOCHS, model, 1)
    write_recordings = demo.write_synthetic_recordings
    monkeypatch.setattr(demo, "write_synthetic_recordings", partial(write_recordings, train=1, val=1))
    monkeypatch.setattr(demo, "_DETECTION_EPOCHS", 1)
    monkeypatch.setattr("mmskel_ext.tasks.detection._MIN_WINDOWS", 1)
    output = mmskel("demo", "--model", model)
    assert all(token in output for token in ("synthetic", "joint ", "bone ", "fused", "mmskel predict"))


def test_demo_does_not_replace_a_real_run(ann_file, mmskel, tmp_path):
    (tmp_path / "mine.pkl").write_bytes(ann_file.read_bytes())
    mmskel("train", "tacnn", "--ann-file", "mine.pkl", "--epochs", 1)
    assert "not from a demo run" in mmskel("demo", "--work-dir", "work_dirs/tacnn", status=1)


def test_command_exits_without_warnings_when_triton_is_imported(ann_file):
    pytest.importorskip("triton")
    script = f"import triton; from mmskel.cli import main; main(['check', {str(ann_file)!r}])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr == ""


def test_interrupt_during_a_finalizer_stops_the_command(mmskel, monkeypatch):
    class InterruptedFinalizer:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def run_command(args):
        InterruptedFinalizer()
        for _ in range(500):
            time.sleep(0.01)
        return 0

    monkeypatch.setattr("mmskel.cli.check.run_command", run_command)
    assert "stopped" in mmskel("check", "data.pkl", status=130)
