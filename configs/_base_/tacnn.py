"""Ta-CNN and its four streams."""

_base_ = ["runtime.py", "tacnn_ablations.py"]

model = dict(
    type="SkeletonRecognizer",
    data_preprocessor=dict(
        layout=None, stream="joint", cleaning=dict(), augment=dict(vertical_first=True, mix_ratio=1 / 16)
    ),
    backbone=dict(type="TaCNN"),
    cls_head=dict(type="TaCNNHead", num_classes=None),
    stream_weights=dict(joint=2, bone=2, joint_motion=1, bone_motion=1),
)
