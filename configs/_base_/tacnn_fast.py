"""The base of the short Ta-CNN recipes for the benchmarks."""

_base_ = ["tacnn.py", "one_cycle.py"]

model = dict(
    data_preprocessor=dict(
        max_persons="auto",
        clip_len=16,
        num_clips=3,
        center_on="all",
        augment=dict(
            ends=0.3, warp=0.9, rotate=(15, 15, 15), scale=(0.9, 1.1), stretch=0.1, shift=0.2, mix_ratio="auto"
        ),
    ),
    backbone=dict(dropout=0.2),
    cls_head=dict(label_smooth_eps=0.1),
)
optim_wrapper = dict(optimizer=dict(type="MuonAdamW", bias_lr_scale=0.02))
train_cfg = dict(max_epochs=300, val_interval=100)
default_hooks = dict(checkpoint=dict(interval=10))  # on a GPU, an epoch is shorter than a checkpoint
auto_scale_lr = dict(enable=False, base_batch_size=16)
