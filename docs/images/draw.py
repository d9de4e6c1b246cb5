"""Redraws this directory's images from the demo's synthetic data: ``python docs/images/draw.py work_dirs/demo``."""

import sys
from pathlib import Path

from mmskel.cli import main
from mmskel.io.annotations.storage import load_annotations
from mmskel.visualization.contact_sheet import write_contact_sheet
from mmskel_ext.apis.demo import DETECTION_DIRECTORY_NAME, SAMPLE_RECORDING_NAME, create_sample_recording
from mmskel_ext.datasets.synthetic import SOLO_CLASSES

demo, here = Path(sys.argv[1]), Path(__file__).parent


def draw_figure(name: str, *arguments: str) -> None:
    """Run ``mmskel show`` with ``arguments``, and replace the file ``name`` in this directory."""
    main(["show", *arguments, "--overwrite", "-o", str(here / name)])


data = ["--ann-file", str(demo / "synthetic.pkl"), "--clips", "train_wave_3", "train_march_1"]
voxels = ["mix_ratio=0.06", "grid=32", "bone_points=3", "dilation=1"]
voxels = [f"model.data_preprocessor.{'augment.' * option.startswith('mix')}{option}" for option in voxels]
draw_figure("pipeline.png", "pipeline", "sc4d", *data, "--cfg-options", *voxels)
classes = ["--split", "val", "--classes", "wave", "kick", "shake hands"]
draw_figure("saliency.png", "saliency", str(demo), str(demo / "synthetic.pkl"), *classes)

truth, rows = demo / "recording.csv", ["label,start,end"]
rows += [f"{SOLO_CLASSES[label]},{start},{end}" for label, start, end, *_ in create_sample_recording().intervals]
truth.write_text("\n".join(rows))
drawn = [str(demo / DETECTION_DIRECTORY_NAME), str(demo / SAMPLE_RECORDING_NAME), "--labels", str(truth)]
draw_figure("timeline.png", "timeline", *drawn)
draw_figure("clip.gif", "clip", str(demo / "wave.npy"), "--model", str(demo))

synthetic = load_annotations(demo / "synthetic.pkl")
write_contact_sheet(synthetic.clips, synthetic.classes, synthetic.layout, here / "synthetic")
