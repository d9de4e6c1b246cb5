import numpy as np
from helpers import write_edited_pickle

from mmskel_ext.datasets import CheckedPoseDataset


def test_extra_record_keys_reach_the_mmaction_filter_and_the_pipeline(ann_file, tmp_path):
    def add_boxes(data):
        for index, record in enumerate(data["annotations"]):
            frames = record["total_frames"]
            record.update(valid={0.5: frames * (index % 2)}, box_score=np.ones(frames), img_shape=(index, 640))

    path = write_edited_pickle(ann_file, tmp_path / "boxes.pkl", add_boxes)
    dataset = CheckedPoseDataset(str(path), [], valid_ratio=0.5)
    assert [dataset[index]["img_shape"] for index in range(len(dataset))] == [(index, 640) for index in range(1, 40, 2)]
    assert dataset[0]["keypoint"].shape[1] == dataset[0]["total_frames"]
