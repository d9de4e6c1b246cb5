"""SC4D and its three streams."""

_base_ = ["runtime.py"]

model = dict(
    type="SkeletonRecognizer",
    data_preprocessor=dict(
        layout=None, stream="joint", cleaning=dict(), clip_len=None, grid=32, augment=dict(vertical_first=True)
    ),
    backbone=dict(type="SC4D", base_channels=32, kernel_size=3),
    cls_head=dict(type="SparseVoxelHead", num_classes=None),
    stream_weights=dict(joint=1, bone=1, joint_motion=1),
)
