"""The hint in the error about a missing annotation file."""

from pathlib import Path

from mmskel.utils.shell import quote_argument

_NTU_HINT = "Request the skeleton zip files of NTU RGB+D at https://rose1.ntu.edu.sg/dataset/actionRecognition"
_DOWNLOAD_HINTS = {
    "ntu60": _NTU_HINT,
    "ntu120": _NTU_HINT,
    "nucla": (
        "Get the Northwestern-UCLA skeletons (the directory all_sqe, linked from https://github.com/Uason-Chen/CTR-GCN)"
    ),
    "sbu": "Get the clean version of the SBU Kinect Interaction dataset from its authors at Stony Brook University",
    "shrec": "Get the SHREC'17 hand gesture dataset from http://www-rech.telecom-lille.fr/shrec2017-hand",
}


def get_preparation_hint(path: Path) -> str:
    """Return how to create the annotation file ``path``, whose name may be that of a benchmark's file."""
    dataset = path.name.removesuffix("_3d.pkl")
    if dataset in _DOWNLOAD_HINTS:
        return f"{_DOWNLOAD_HINTS[dataset]}, then run `mmskel prepare {dataset} RAW -o {quote_argument(path)}`."
    if path.name in ("ntu60_2d.pkl", "ntu120_2d.pkl"):
        return f"Download MMAction2's file: https://download.openmmlab.com/mmaction/v1.0/skeleton/data/{path.name}"
    return (
        f"Create it from your keypoint files with `mmskel prepare files DIR --layout NAME -o {quote_argument(path)}`."
    )
