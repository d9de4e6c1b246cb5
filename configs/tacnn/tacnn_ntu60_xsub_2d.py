"""Ta-CNN on MMAction2's 2D keypoints of NTU RGB+D 60, cross-subject. The paper has no 2D recipe; this is ours."""

_base_ = ["tacnn_ntu60_xsub.py"]

model = dict(
    data_preprocessor=dict(layout="coco", upright=None, facing=None, up="y", scale="body", confidence_scale=1.0)
)
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(ann_file="data/skeleton/ntu60_2d.pkl"))
