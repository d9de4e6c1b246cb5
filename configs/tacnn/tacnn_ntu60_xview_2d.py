"""Ta-CNN on MMAction2's 2D keypoints of NTU RGB+D 60, cross-view."""

_base_ = ["tacnn_ntu60_xsub_2d.py"]

train_dataloader = dict(dataset=dict(split="xview_train"))
val_dataloader = test_dataloader = dict(dataset=dict(split="xview_val"))
