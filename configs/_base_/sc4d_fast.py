"""The base of the short SC4D recipe for a benchmark."""

_base_ = ["sc4d.py", "one_cycle.py"]

model = dict(
    data_preprocessor=dict(
        max_persons="auto",
        clip_len=32,
        num_clips=3,
        augment=dict(crop=0.7, rotate=(15, 15, 15), mix_ratio=0.0),
    ),
    backbone=dict(base_channels=16),
    cls_head=dict(label_smooth_eps=0.1),
)
train_cfg = dict(max_epochs=100)
auto_scale_lr = dict(enable=False, base_batch_size=16)
