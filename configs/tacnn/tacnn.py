"""Ta-CNN for your own data: layout, classes, persons, length and batch size come from the annotation file."""

_base_ = ["../_base_/tacnn.py", "../_base_/one_cycle.py"]

model = dict(
    data_preprocessor=dict(
        max_persons="auto",
        clip_len="auto",
        cleaning=dict(
            min_joint_confidence="auto",
            min_pose_confidence="auto",
            placeholders=True,
            outlier_threshold="auto",
            id_swaps=True,
            sort_persons=True,
        ),
        center_on="all",
        max_travel=1.0,
        cues=True,
        confidence_scale="auto",
        augment=dict(
            ends=0.2,
            warp="auto",
            rotate=(15, 15, 15),
            scale=(0.9, 1.1),
            stretch=0.1,
            shift=0.2,
            cut=0.1,
            mix_ratio="auto",
            dropped_joints=0.15,
            misplaced_joints=0.15,
            side_swaps=0.15,
            id_swaps=0.1,
            onlookers=0.1,
            dropped_confidence=0.3,
        ),
    ),
    backbone=dict(dropout=0.1),
    cls_head=dict(dropout=0.3, label_smooth_eps=0.1, init_cfg=dict(type="Normal", layer="Linear", std=0.01)),
    statistics_weight="auto",
)
pretrained = "auto"
optim_wrapper = dict(optimizer=dict(type="MuonAdamW", lr=4e-3, weight_decay=0.1, bias_lr_scale=0.02))
param_scheduler = [dict(type="PeakOneCycleLR", pct_start=0.07, anneal_strategy="linear", by_epoch=False)]
epochs_at_1000_clips = 50
train_cfg = dict(max_epochs="auto", val_interval=25)
train_dataloader = dict(batch_size="auto", sampler=dict(type="BalancedSampler"))
auto_scale_lr = dict(enable=False, base_batch_size="auto")
recordings = dict(
    model=dict(
        data_preprocessor=dict(
            max_travel=None,
            augment=dict(dropped_joints=0.3, misplaced_joints=0.3, side_swaps=0.3, id_swaps=0.2, onlookers=0.2),
        ),
        cls_head=dict(init_cfg=None),
        statistics_weight=None,
    ),
    pretrained=None,
    optim_wrapper=dict(optimizer=dict(lr=9e-3, weight_decay=0.1, bias_lr_scale=0.1)),
)
