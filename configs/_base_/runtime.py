"""The runner, the loops and the data loaders of raw clips, which all configs share."""

custom_imports = dict(imports=["mmskel_ext"])
default_scope = "mmaction"
runner_type = "SkeletonRunner"
env_cfg = dict(cudnn_benchmark=True, dist_cfg=dict(backend="nccl"))

train_dataloader = dict(
    batch_size=16,
    sampler=dict(type="DisjointSampler"),
    collate_fn=dict(type="skeleton_collate"),
    dataset=dict(type="BatchedPoseDataset", ann_file=None, split="train"),
)
test_dataloader = dict(
    batch_size=64,
    sampler=dict(type="DefaultSampler", shuffle=False),
    collate_fn=dict(type="skeleton_collate"),
    dataset=dict(type="BatchedPoseDataset", ann_file=None, split="val", test_mode=True),
)
val_dataloader = test_dataloader
test_pipeline = [dict(type="PackSkeleton")]  # for MMAction2's inference_recognizer

train_cfg = dict(type="SkeletonTrainLoop", val_interval=50)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
val_evaluator = dict(type="SkeletonAccMetric")
test_evaluator = dict(type="AccMetric")

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=100, ignore_last=False),
    checkpoint=dict(type="SafeCheckpointHook"),
    seed=dict(type="EpochSeedHook"),
)
visualizer = dict(type="ActionVisualizer", vis_backends=[dict(type="LocalVisBackend")])
