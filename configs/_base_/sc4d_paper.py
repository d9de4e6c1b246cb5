"""The SC4D paper's final model (section 4.3) and its training (section 4.1).

The paper gives no learning rate, schedule or length; these are ours.
"""

_base_ = ["sc4d.py"]

model = dict(
    data_preprocessor=dict(
        center_joint=0,
        bone_points="auto",
        augment=dict(rotate=(10, 10, 10), scale=(0.8, 1.2), after_voxel_scaling=True),
    ),
    backbone=dict(base_channels=64, kernel_size=(3, 5, 5, 5)),
)
train_dataloader = dict(batch_size=32)
val_dataloader = test_dataloader = dict(batch_size=32)
split_batch = True  # several processes share the paper's batch size
train_cfg = dict(max_epochs=60, val_interval=10)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.05, momentum=0.9, nesterov=True, weight_decay=5e-4, fused=True))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=5, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", begin=5, end=60, convert_to_iter_based=True),
]
auto_scale_lr = dict(enable=False, base_batch_size=32)
