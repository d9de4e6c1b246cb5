"""Ta-CNN on Northwestern-UCLA, with the paper's schedule and the pipeline of CTR-GCN's data loader."""

_base_ = ["../_base_/tacnn_paper.py"]

model = dict(
    data_preprocessor=dict(
        layout="kinect_v1",
        max_persons=1,
        clip_len=52,
        frame_sampling="whole",
        scale="clip_box",
        augment=dict(rotate=(60, 60, 0)),
    ),
    cls_head=dict(num_classes=10),
)
auto_scale_lr = dict(enable=False, base_batch_size=16)
train_dataloader = dict(
    sampler=dict(type="RepeatSampler", times=5), dataset=dict(ann_file="data/skeleton/nucla_3d.pkl", split="train")
)
test_dataloader = dict(dataset=dict(ann_file="data/skeleton/nucla_3d.pkl", split="val"))
val_dataloader = test_dataloader
