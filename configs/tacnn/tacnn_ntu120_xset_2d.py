"""Ta-CNN on MMAction2's 2D keypoints of NTU RGB+D 120, cross-setup."""

_base_ = ["tacnn_ntu120_xsub_2d.py"]

train_dataloader = dict(dataset=dict(split="xset_train"))
val_dataloader = test_dataloader = dict(dataset=dict(split="xset_val"))
