"""Writers of synthetic files in the raw formats of the benchmarks and of the pose estimators."""

import json
from pathlib import Path

import numpy as np

BODY_ID = 72057594037931101  # Adjacent ids of this size round to the same float64.
SBU_PAIRS = ("s01s02", "s02s03", "s01s03", "s02s01", "s04s02")  # One from each fold.


def make_motion(frames=12, joints=25, seed=0, position=(0.0, 0.0, 3.0)):
    """Return (T, V, 3) in meters, y up: an upright figure with oscillating joints. Values have four decimals."""
    rng = np.random.default_rng(seed)
    pose = rng.uniform(-1, 1, (joints, 3)) * (0.25, 0.85, 0.1)
    oscillation = 0.06 * np.sin(np.linspace(0, 3, frames)[:, None, None] + rng.uniform(0, 6, (joints, 3)))
    return (pose + oscillation + position).round(4)


def make_pixel_keypoints(frames=12, joints=17, seed=0, position=(300.0, 240.0)):
    """Return (T, V, 3) as x and y in pixels, and a confidence."""
    points = make_motion(frames, joints, seed, (0, 0, 0))[..., :2] * 100 + position
    return np.concatenate([points, np.random.default_rng(seed).uniform(0.3, 1, (frames, joints, 1))], -1).round(2)


def write_text(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def format_ntu_name(setup=1, camera=1, subject=1, replication=1, action=1):
    return f"S{setup:03d}C{camera:03d}P{subject:03d}R{replication:03d}A{action:03d}"


def format_ntu_text(frames, newline="\r\n"):
    """Format a ``.skeleton`` file. ``frames`` holds a list of (body id, (25, 3) pose) for each frame."""
    other_fields = "277.419 191.8218 1036.233 519.1677 -0.2059419 0.05349901 0.9692109 -0.1239193 2"
    lines = [str(len(frames))]
    for bodies in frames:
        lines.append(str(len(bodies)))
        for body, pose in bodies:
            lines += [f"{body} 0 1 1 1 1 0 0.02764709 0.05745083 2", str(len(pose))]
            lines += [f"{x:.7g} {y:.7g} {z:.7g} {other_fields}" for x, y, z in np.asarray(pose).tolist()]
    return newline.join(lines) + newline


def write_ntu(path, keypoint):
    """Write a ``.skeleton`` file from (M, T, 25, 3). A frame omits the persons that are all zeros in it."""
    frames = np.asarray(keypoint).swapaxes(0, 1)
    bodies = [[(BODY_ID + index, pose) for index, pose in enumerate(poses) if pose.any()] for poses in frames]
    return write_text(path, format_ntu_text(bodies))


def write_ntu_set(directory, actions=(1, 2, 3), frames=12):
    """Write clips in both splits of every protocol, some with two persons. Return the arrays by clip name."""
    clips = {}
    for action in actions:
        for setup, camera, subject in ((1, 1, 3), (2, 2, 1), (2, 3, 5), (3, 2, 2), (4, 1, 6)):
            persons = [make_motion(frames, 25, len(clips))]
            if len(clips) % 3 == 0:
                persons.append(make_motion(frames, 25, 1000 + len(clips), (1, 0, 3)))
            name = format_ntu_name(setup, camera, subject, 1, action)
            clips[name] = np.stack(persons)
            write_ntu(Path(directory) / f"{name}.skeleton", clips[name])
    return clips


def write_nucla(directory, keypoint, label, subject=1, trial=0, view=1):
    """Write one clip (T, 20, 3) with a one-based label."""
    name = f"a{label:02d}_s{subject:02d}_e{trial:02d}_v{view:02d}"
    data = {"file_name": name, "skeletons": np.asarray(keypoint).tolist(), "label": label}
    return write_text(Path(directory) / "all_sqe" / f"{name}.json", json.dumps(data))


def write_nucla_set(directory, labels=(1, 2, 3), frames=12):
    cases = [(label, subject, view) for label in labels for subject in (1, 5) for view in (1, 2, 3)]
    for seed, (label, subject, view) in enumerate(cases):
        write_nucla(directory, make_motion(frames, 20, seed), label, subject, 0, view)


def write_sbu(directory, keypoint, pair="s01s02", label=1, take=1):
    """Write one clip (2, T, 15, 3), given in meters, with a one-based label and the dataset's normalization."""
    x, y, z = np.moveaxis(np.asarray(keypoint) * 1000, -1, 0)
    rows = np.stack([(1280 - x) / 2560, (960 - y) / 1920, z * 7.8125 / 10000], -1).swapaxes(0, 1).reshape(-1, 90)
    text = "".join(
        f"{40 + frame}," + ",".join(f"{value:.7g}" for value in row) + "\r\n" for frame, row in enumerate(rows)
    )
    return write_text(Path(directory) / pair / f"{label:02d}" / f"{take:03d}" / "skeleton_pos.txt", text)


def write_sbu_set(directory, labels=(1, 2), frames=12):
    for seed, (pair, label) in enumerate((pair, label) for pair in SBU_PAIRS for label in labels):
        persons = [make_motion(frames, 15, seed, (-0.5, 0, 2)), make_motion(frames, 15, 1000 + seed, (0.5, 0, 2))]
        write_sbu(directory, persons, pair, label)


def write_shrec_set(directory, gestures=(1, 2), frames=12):
    """Write subjects 2 and 10 as the training split and subject 1 as the test split. Return the arrays by clip name."""
    clips, split_lists = {}, {"train": "", "test": ""}
    for gesture in gestures:
        for finger, subject in ((finger, subject) for finger in (1, 2) for subject in (1, 2, 10)):
            name = f"gesture_{gesture}/finger_{finger}/subject_{subject}/essai_1"
            clips[name] = make_motion(frames, 22, len(clips)) / 8
            rows = [" ".join(f"{value:.8g}" for value in pose.ravel()) + " \n" for pose in clips[name]]
            write_text(Path(directory) / name / "skeletons_world.txt", "".join(rows))
            row = f"{gesture} {finger} {subject} 1 {gesture} {2 * gesture - 2 + finger} {frames}\n"
            split_lists["test" if subject == 1 else "train"] += row
    for split, text in split_lists.items():
        write_text(Path(directory) / f"{split}_gestures.txt", text)
    return clips


def format_wide_csv(clip, joints, axes="xyz"):
    """Format (T, V, C) with one row per frame."""
    header = ",".join(["frame", *(f"{joint}_{axis}" for joint in joints for axis in axes)])
    rows = [",".join(map(str, [frame, *pose.ravel().tolist()])) for frame, pose in enumerate(clip)]
    return "\n".join([header, *rows]) + "\n"


def format_long_csv(clip, joints, axes="xyz"):
    """Format (T, V, C) with one row per joint."""
    rows = [
        [frame, *row]
        for frame, pose in enumerate(clip.tolist())
        for row in zip(joints, *zip(*pose, strict=True), strict=True)
    ]
    return "".join(",".join(map(str, row)) + "\n" for row in [["frame", "joint", *axes], *rows])


def write_openpose(directory, frames, video="clip"):
    """Write one JSON file per frame. ``frames`` holds a list of (V, 3) poses for each frame."""
    for number, poses in enumerate(frames):
        persons = [
            {"person_id": [-1], "pose_keypoints_2d": pose.ravel().tolist(), "pose_keypoints_3d": []} for pose in poses
        ]
        write_text(
            Path(directory) / f"{video}_{number:012d}_keypoints.json", json.dumps({"version": 1.3, "people": persons})
        )
    return Path(directory)


def make_mmpose_frames(frames):
    """Build the video result of MMPose's inferencer from a list of (V, C + 1) poses for each frame."""

    def make_instance(pose):
        return {"keypoints": pose[:, :-1].tolist(), "keypoint_scores": pose[:, -1].tolist(), "bbox": [[0, 0, 9, 9]]}

    return [{"frame_id": number, "instances": list(map(make_instance, poses))} for number, poses in enumerate(frames)]
