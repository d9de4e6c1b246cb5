"""The values that are merged into any config whose annotation file contains recordings.

A config's own ``recordings = dict(...)`` overrides these values, and ``--cfg-options`` override both.
"""

model = dict(
    # Each time bin of a window has its own label, so only the dataset may change a window's timing.
    data_preprocessor=dict(
        num_clips=1, test_crop=1.0, augment=dict(crop=1.0, ends=0.0, warp=0.0, cut=0.0, mix_ratio=0.0)
    ),
    cls_head=dict(label_smooth_eps=0.02),
)
train_dataloader = dict(
    batch_size=32,
    sampler=dict(type="WindowSampler"),
    dataset=dict(type="WindowDataset", windows="auto", near_actions=0.6, pace=1.4, tuned="auto"),
)
train_cfg = dict(max_epochs=12)
default_hooks = dict(events=dict(type="EventTuningHook", holdout=0.2, interval=3, context_steps=1.0))
val_cfg = val_dataloader = val_evaluator = None  # EventTuningHook validates, and `mmskel test` evaluates events
