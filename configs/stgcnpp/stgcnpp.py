"""MMAction2's ST-GCN++ for your own data: layout, classes, persons, length and batch size come from the file."""

_base_ = ["../_base_/runtime.py", "../_base_/one_cycle.py"]

model = dict(
    type="SkeletonRecognizer",
    data_preprocessor=dict(
        layout=None,
        stream="joint",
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
        center_on="all",
        cues=True,
        augment=dict(
            ends=0.2,
            warp=0.9,
            rotate=(15, 15, 15),
            vertical_first=True,
            scale=(0.9, 1.1),
            stretch=0.1,
            shift=0.2,
            cut=0.1,
        ),
    ),
    backbone=dict(type="STGCN", gcn_adaptive="init", gcn_with_res=True, tcn_type="mstcn"),
    cls_head=dict(type="GCNHead", num_classes=None, label_smooth_eps=0.1),
    stream_weights=dict(joint=2, bone=2, joint_motion=1, bone_motion=1),
)
epochs_at_1000_clips = 25
train_cfg = dict(max_epochs="auto", val_interval=10)
train_dataloader = dict(batch_size="auto", sampler=dict(type="BalancedSampler"))
auto_scale_lr = dict(enable=False, base_batch_size="auto")
recordings = dict(train_cfg=dict(max_epochs=8))  # its cost per window is several times Ta-CNN's
