"""Reproduce the shipped body weights from CMU's motion capture.

    python tools/pretrain_bodies.py DIR

DIR has a ``layout.json`` and ``motions/*.npy``, each (T, V, 3) with y up at 12 frames a second, as in the copy that
Action2Motion (Guo et al., 2020) distributes. The data is from mocap.cs.cmu.edu, a database that was made with funding
from NSF EIA-0196217.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from mmskel.data.clip import Clip
from mmskel.layouts import get_layout
from mmskel_ext.checkpoints.body_skeleton import BODY_JOINTS, build_body_layout, get_body_options, match_body_joints
from mmskel_ext.checkpoints.files import write_checkpoint
from mmskel_ext.engine.devices import choose_device, move_to_device
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.pretraining.contrastive import PAIR_COUNT, iter_training_steps
from mmskel_ext.pretraining.windows import WindowSource

CREDIT = "Trained on data from mocap.cs.cmu.edu, a database made with funding from NSF EIA-0196217."
FRAME_RANGE = (18, 47)
MAX_TURN_DEGREES = {2: 45, 3: 180}  # of each view's camera. In 3D, the weights must not depend on the heading
AUGMENTATION = dict(ends=0.3, warp=0.9, rotate=(15, 0, 15), scale=(0.9, 1.1), stretch=0.1, shift=0.3, mirror=0.5)
TRACKING_ERRORS = {2: dict(dropped_joints=0.5), 3: dict(dropped_joints=0.15)}


def load_motions(directory: Path) -> list[Clip]:
    """Load the body joints of each trial."""
    indices = match_body_joints(get_layout(directory / "layout.json"))
    columns = [indices[joint] for joint in BODY_JOINTS]
    paths = sorted(directory.glob("motions/*.npy"))
    return [Clip(path.name, np.load(path)[None, :, columns].astype(np.float32)) for path in paths]


def build_model(dims: int) -> SkeletonRecognizer:
    """Return an untrained Ta-CNN with the input of the default config."""
    layout = build_body_layout(dims)
    options = dict(layout=layout, max_persons=1, clip_len=16, cleaning={}, cues=True, max_travel=1.0)
    options |= get_body_options(layout, match_body_joints(layout))
    options["augment"] = AUGMENTATION | TRACKING_ERRORS[dims]
    return SkeletonRecognizer(dict(type="TaCNN", dropout=0.0), dict(type="TaCNNHead", num_classes=1), options)


def draw_camera_views(source: WindowSource, dims: int, rng: np.random.Generator) -> list[NDArray]:
    """Draw windows, and return each as two cameras see it. In 2D, the cameras are orthographic."""
    windows, max_turn = source.draw_windows(rng, PAIR_COUNT), MAX_TURN_DEGREES[dims]
    headings = np.tile(rng.uniform(0, 360, PAIR_COUNT), 2) + rng.uniform(-max_turn, max_turn, 2 * PAIR_COUNT)
    matrices = Rotation.from_euler("y", headings[:, None], degrees=True).as_matrix().astype(np.float32)
    return [window @ matrix[:, :dims] for window, matrix in zip(2 * windows, matrices, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--dims", type=int, nargs="+", choices=[2, 3], default=[2, 3])
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--device")
    parser.add_argument("--output-dir", type=Path, default=Path(__file__).parents[1] / "mmskel_ext/weights")
    args = parser.parse_args()
    source = WindowSource(
        load_motions(args.directory), build_model(3).data_preprocessor.preprocessor.cleaner, FRAME_RANGE
    )
    for dims in args.dims:
        torch.manual_seed(0)
        model = move_to_device(build_model(dims), choose_device(args.device))
        steps = iter_training_steps(model, lambda rng, dims=dims: draw_camera_views(source, dims, rng), args.steps, 0)
        for loss in (progress := tqdm(steps, f"{dims}D", args.steps, mininterval=10)):
            progress.set_postfix(loss=f"{loss:.2f}", refresh=False)
        weights = {name: value.half() if value.ndim == 4 else value for name, value in model.state_dict().items()}
        meta = {"is_pretrained": True, "credit": CREDIT, "steps": args.steps}
        write_checkpoint(args.output_dir / f"tacnn_body_{dims}d.pth", {"meta": meta, "state_dict": weights})


if __name__ == "__main__":
    main()
