import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import make_clip
from PIL import Image, ImageColor

from mmskel.data.clip import Clip
from mmskel.layouts import get_layout
from mmskel.visualization.contact_sheet import write_contact_sheet
from mmskel.visualization.stick_figure import FINGER_COLORS, LEFT, RIGHT

PREPARE_COMMAND = ["prepare", "files", "raw", "--layout", "nturgb+d", "-o", "set.pkl"]


def find_columns_with_color(color, path):
    pixels = np.asarray(Image.open(path).convert("RGB"), int)
    return np.nonzero(np.abs(pixels - ImageColor.getrgb(color)).max(-1) < 25)[1]


@pytest.fixture
def raw_clips(tmp_path):
    for index, action in enumerate(["wave", "wave", "kick", "kick"]):
        (tmp_path / "raw" / action).mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / f"raw/{action}/{index}.npy", make_clip(action, frames=6 + index))


def test_prepare_replaces_its_contact_sheet_but_not_a_user_file(raw_clips, mmskel):
    assert "set_samples.png" in mmskel(*PREPARE_COMMAND)
    assert "set_samples.png" in mmskel(*PREPARE_COMMAND)
    assert min(len(find_columns_with_color(side, "set_samples.png")) for side in (LEFT, RIGHT)) > 500
    Image.new("RGB", (4, 4)).save("set_samples.png")
    Path("set_samples_2.png").write_text("not an image")
    assert "set_samples_3.png" in mmskel(*PREPARE_COMMAND)
    assert Image.open("set_samples.png").size == (4, 4)
    assert Path("set_samples_2.png").read_text() == "not an image"


def test_contact_sheet_size_is_bounded_and_accepts_coincident_joints(tmp_path):
    def get_sheet_size(class_count):
        clips = [Clip("", np.ones((1, 1, 25, 3), np.float32), label=label) for label in range(class_count)]
        return Image.open(
            write_contact_sheet(clips, ["<b>\n中"] * class_count, get_layout("nturgb+d"), tmp_path / "a.pkl")
        ).size

    assert get_sheet_size(200) == get_sheet_size(1000)


def test_contact_sheet_and_gif_need_no_torch_or_matplotlib(raw_clips, tmp_path):
    show_command = ["show", "clip", "raw/kick/2.npy", "--layout", "nturgb+d"]
    script = "import sys; sys.modules.update(torch=None, matplotlib=None); from mmskel.cli import main; "
    subprocess.run(
        [sys.executable, "-c", f"{script}exit(main({PREPARE_COMMAND}) or main({show_command}))"],
        cwd=tmp_path,
        check=True,
    )
    points, joints = np.load(tmp_path / "raw/kick/2.npy")[0, 0], get_layout("nturgb+d").joints
    left_is_further = points[joints.index("left_hip"), 0] > points[joints.index("right_hip"), 0]
    left, right = (find_columns_with_color(side, tmp_path / "clip.gif").mean() for side in (LEFT, RIGHT))
    assert (left > right) == left_is_further


def test_distant_hands_keep_their_size(tmp_path):
    hand = np.random.default_rng(0).uniform(1, 2, (1, 21, 3))

    def count_thumb_pixels(distance):
        hands = Clip("", np.stack([hand, np.zeros_like(hand), hand + distance]).astype(np.float32), label=0)
        return len(
            find_columns_with_color(
                FINGER_COLORS[0], write_contact_sheet([hands], ["a"], get_layout("mediapipe_hand"), tmp_path / "a")
            )
        )

    assert count_thumb_pixels(100) > 0.7 * count_thumb_pixels(1) > 50
