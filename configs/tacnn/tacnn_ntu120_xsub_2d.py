"""Ta-CNN on MMAction2's 2D keypoints of NTU RGB+D 120, cross-subject."""

_base_ = ["tacnn_ntu60_xsub_2d.py"]

model = dict(cls_head=dict(num_classes=120))
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(ann_file="data/skeleton/ntu120_2d.pkl"))
