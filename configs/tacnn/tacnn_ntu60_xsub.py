"""Ta-CNN on NTU RGB+D 60, cross-subject, as in the paper."""

_base_ = ["../_base_/tacnn_paper.py"]

model = dict(
    data_preprocessor=dict(
        layout="nturgb+d",
        center="frame",
        upright=(0, 1),
        facing=(4, 8),
        up="z",
        scale="metres",
        test_crop=0.95,
        # The authors' code rotates about the vertical z last.
        augment=dict(crop=0.5, min_frames=64, rotate=(18, 18, 18), vertical_first=False),
    ),
    cls_head=dict(num_classes=60),
)
auto_scale_lr = dict(enable=False, base_batch_size=64)
train_dataloader = dict(batch_size=64, dataset=dict(ann_file="data/skeleton/ntu60_3d.pkl", split="xsub_train"))
test_dataloader = dict(dataset=dict(ann_file="data/skeleton/ntu60_3d.pkl", split="xsub_val"))
val_dataloader = dict(test_dataloader, batch_size=256)
