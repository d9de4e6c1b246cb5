"""A small SC4D for your own data: layout, classes, persons, length and batch size come from the annotation file."""

_base_ = ["../_base_/sc4d.py", "../_base_/one_cycle.py"]

model = dict(
    data_preprocessor=dict(
        max_persons="auto",
        clip_len=16,
        cleaning=dict(
            min_joint_confidence="auto",
            min_pose_confidence="auto",
            placeholders=True,
            outlier_threshold="auto",
            id_swaps=True,
            sort_persons=True,
        ),
        cues=True,
        augment=dict(ends=0.1, warp=0.5, rotate=(15, 15, 15), mix_ratio=0.0),
    ),
    backbone=dict(base_channels=16),
    cls_head=dict(label_smooth_eps=0.1),
    statistics_weight="auto",
)
optim_wrapper = dict(optimizer=dict(lr=1e-2))
epochs_at_1000_clips = 50
train_cfg = dict(max_epochs="auto", val_interval=25)
train_dataloader = dict(batch_size="auto", sampler=dict(type="BalancedSampler"))
auto_scale_lr = dict(enable=False, base_batch_size="auto")
recordings = dict(model=dict(data_preprocessor=dict(cues=False), statistics_weight=None))
