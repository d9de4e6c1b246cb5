"""Time and memory of reading a synthetic recording in each format, and one ten times as long.

Two persons are in view at a time, and each gets a new track id every 50 frames. In formats with a column or an array
row per track, they keep their ids. Run ``python benchmarks/readers.py``, with the extra ``formats``.
"""

import json
import pickle
import tempfile
import time
import tracemalloc
import warnings
from dataclasses import replace
from pathlib import Path

import c3d
import h5py
import numpy as np
import pyarrow.csv
import pyarrow.parquet

from mmskel.io.files import read_clip
from mmskel.layouts import get_layout
from mmskel.limits import MAX_RECORDING_FRAMES

_FRAMES, _TRACK_FRAMES = 1000, 50
_LAYOUT = get_layout("coco")


def write_recordings(directory: Path, frames: int) -> dict[str, Path]:
    """The same recording in each format."""
    body = np.random.default_rng(0).uniform(0.5, 1, (17, 3)) * (100, 200, 1)
    ids = 2 * (np.arange(frames)[:, None] // _TRACK_FRAMES) + (0, 1)
    poses = (body + (ids * 300 + np.arange(frames)[:, None] % _TRACK_FRAMES)[..., None, None] * (1, 0, 0)).round(3)
    detections = [(frame, int(ids[frame, row]), poses[frame, row]) for frame, row in np.ndindex(frames, 2)]
    columns = ",".join(f"{joint}_{axis}" for joint in _LAYOUT.joints for axis in "xyc")
    texts = {
        "a row a frame.csv": [f"frame,time,label,track,{columns}"]
        + [f"{frame},{frame / 30},a,{track},{_join_values(pose)}" for frame, track, pose in detections],
        "a row a joint.csv": ["frame,track,joint,x,y,c"]
        + [
            f"{frame},{track},{index},{_join_values(joint)}"
            for frame, track, pose in detections
            for index, joint in enumerate(pose)
        ],
        "AlphaPose without ids.json": [
            json.dumps([{"image_id": frame, "keypoints": pose.ravel().tolist()} for frame, _, pose in detections])
        ],
    }
    for name, lines in texts.items():
        (directory / name).write_text("\n".join(lines))
    np.save(directory / "TMVC.npy", poses)
    for name in ("Ultralytics", "an array a frame"):
        (directory / name).mkdir()
    for frame in range(frames):
        lines = [f"0 0.5 0.5 1 1 {_join_values(poses[frame, row], ' ')} {ids[frame, row] + 1}" for row in (0, 1)]
        (directory / f"Ultralytics/a_{frame}.txt").write_text("\n".join(lines))
        np.save(directory / f"an array a frame/{frame}.npy", poses[frame])
    for name in ("a row a frame", "a row a joint"):
        pyarrow.parquet.write_table(pyarrow.csv.read_csv(directory / f"{name}.csv"), directory / f"{name}.parquet")
    record = {"keypoint": poses.reshape(-1, 17, 3), "frame_inds": np.arange(frames).repeat(2)}
    (directory / "PYSKL frame_inds.pkl").write_bytes(pickle.dumps(record))
    write_hdf5_files(directory, poses, ids)
    write_mocap_files(directory, poses, ids)
    return {path.name: path for path in sorted(directory.iterdir())}


def write_hdf5_files(directory: Path, poses: np.ndarray, ids: np.ndarray) -> None:
    """Write the (T, 2, V, 3) ``poses`` with the (T, 2) track ``ids`` as DeepLabCut and SLEAP do."""
    frame_count, joints = len(poses), _LAYOUT.joints
    with h5py.File(directory / "DeepLabCut.h5", "w") as file:
        labels = [("s", name, joint, axis) for name in "ab" for joint in joints for axis in ("x", "y", "likelihood")]
        table = np.empty(frame_count, [("index", "i8"), ("values_block_0", "f8", len(labels))])
        table["index"], table["values_block_0"] = np.arange(frame_count), poses.reshape(frame_count, -1)
        file["df/table"] = table
        file["df"].attrs.update(pandas_type="frame_table", values_cols=np.bytes_(pickle.dumps(["values_block_0"], 0)))
        file["df/table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(labels, 0))
    with h5py.File(directory / "SLEAP analysis.h5", "w") as file:
        file["node_names"], file["track_names"] = list(joints), ["a", "b"]
        file.create_dataset("tracks", data=poses[..., :2].transpose(1, 3, 2, 0), compression="gzip")
        file.create_dataset("point_scores", data=poses[..., 2].transpose(1, 2, 0), compression="gzip")
    with h5py.File(directory / "SLEAP.slp", "w") as file:
        skeleton = {"nodes": [{"id": index} for index in range(len(joints))]}
        metadata = {"nodes": [{"name": joint} for joint in joints], "skeletons": [skeleton]}
        file.create_group("metadata").attrs.update(format_id=1.2, json=json.dumps(metadata))
        file["videos_json"], file["tracks_json"] = ["{}"], [f'[0, "{track}"]' for track in range(ids.max() + 1)]
        frames, rows, points = np.arange(frame_count), np.arange(ids.size), poses.reshape(-1, 3).T
        file["frames"] = _build_records(
            frame_idx=frames, video=0, instance_id_start=2 * frames, instance_id_end=2 * frames + 2
        )
        file["instances"] = _build_records(
            instance_id=rows,
            instance_type=1,
            skeleton=0,
            track=ids.ravel(),
            from_predicted=-1,
            point_id_start=len(joints) * rows,
            point_id_end=len(joints) * (rows + 1),
        )
        file["pred_points"] = _build_records(x=points[0], y=points[1], visible=True, score=points[2])


def write_mocap_files(directory: Path, poses: np.ndarray, ids: np.ndarray) -> None:
    """Like ``write_hdf5_files``, for the 3D formats. The third value is z."""
    labels = [f"{subject}:{joint}" for subject in "ab" for joint in _LAYOUT.joints]
    rows = [f"{frame + 1},{frame / 30},{_join_values(pose)}" for frame, pose in enumerate(poses)]
    names, axes, width = ",,,".join(labels), ",X,Y,Z" * len(labels), 3 * len(labels)
    headers = {
        "3D TRC.trc": ["PathFileType", "DataRate", "30", f"Frame#,Time,{names}", f",{axes}"],
        "3D Vicon.csv": ["Trajectories", "30", f",,{names}", f"Frame,Sub Frame{axes}", "," + ",mm" * width],
        "3D Motive.csv": [
            "Format Version,1.23,Take Name,a,Export Frame Rate,30",
            ",Type" + ",Bone" * width,
            ",Name," + ",".join(np.repeat(labels, 3)),
            "," + ",Position" * width,
            f"Frame,Time{axes}",
        ],
    }
    for name, header in headers.items():
        (directory / name).write_text("\n".join(header + rows))
    entries = [
        {
            "frame_id": frame,
            "timestamp_usec": frame * 33_333,
            "bodies": [{"body_id": int(ids[frame, row]), "joint_positions": pose[row].tolist()} for row in (0, 1)],
        }
        for frame, pose in enumerate(poses)
    ]
    (directory / "3D Azure Kinect.json").write_text(json.dumps({"joint_names": _LAYOUT.joints, "frames": entries}))
    writer = c3d.Writer(point_rate=30)
    writer.set_point_labels(labels)
    samples = np.pad(poses.reshape(len(poses), -1, 3), ((0, 0), (0, 0), (0, 2)))
    writer.add_frames([(points, np.empty((0, 0))) for points in samples])
    with (directory / "3D C3D.c3d").open("wb") as file, warnings.catch_warnings(action="ignore"):
        writer.write(file)


def _build_records(**columns: np.ndarray | int) -> np.ndarray:
    return np.rec.fromarrays(np.broadcast_arrays(*columns.values()), names=list(columns))


def measure_reading(path: Path) -> tuple[float, int]:
    """CPU seconds, and peak bytes."""
    layout = replace(_LAYOUT, channels="xyz") if path.name.startswith("3D") else _LAYOUT
    start = time.process_time()
    read_clip(path, layout, MAX_RECORDING_FRAMES)
    seconds = time.process_time() - start
    tracemalloc.start()
    read_clip(path, layout, MAX_RECORDING_FRAMES)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def _join_values(values: np.ndarray, separator: str = ",") -> str:
    return separator.join(map(str, values.ravel().tolist()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as short, tempfile.TemporaryDirectory() as long:
        base_files, tenfold = write_recordings(Path(short), _FRAMES), write_recordings(Path(long), 10 * _FRAMES)
        for name in base_files:
            (seconds, peak), (more_seconds, more_peak) = (
                measure_reading(base_files[name]),
                measure_reading(tenfold[name]),
            )
            print(
                f"{name:28} {seconds:6.3f} s x {more_seconds / seconds:4.1f}   "
                f"{peak / 1e6:5.1f} MB x {more_peak / peak:4.1f}"
            )
