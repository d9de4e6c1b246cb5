"""SC4D on MMAction2's 2D keypoints of NTU RGB+D 60, cross-subject. The paper has no 2D recipe; this is ours."""

_base_ = ["sc4d_ntu60_xsub.py"]

model = dict(
    data_preprocessor=dict(layout="coco", center_joint=None, upright=None, facing=None, up="y"),
    backbone=dict(kernel_size=(3, 1, 5, 5)),  # every voxel has the same z
)
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(ann_file="data/skeleton/ntu60_2d.pkl"))
