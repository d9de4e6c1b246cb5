"""MMAction2's 2s-AGCN and its schedule, with Ta-CNN's input, on NTU RGB+D 120, cross-subject: Ta-CNN's Table 3."""

_base_ = ["../tacnn/tacnn_ntu120_xsub.py"]

model = dict(
    data_preprocessor=dict(augment=dict(mix_ratio=0.0)),
    backbone=dict(_delete_=True, type="AAGCN", gcn_attention=False),
    cls_head=dict(_delete_=True, type="GCNHead", num_classes=120),
)
train_dataloader = dict(batch_size=128, sampler=dict(type="RepeatSampler", times=5))
train_cfg = dict(max_epochs=16, val_interval=4)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.1, momentum=0.9, nesterov=True, weight_decay=5e-4))
param_scheduler = [dict(type="CosineAnnealingLR", T_max=16, convert_to_iter_based=True)]
auto_scale_lr = dict(base_batch_size=128)
ablations = dict(_delete_=True, skeleton_mix={"model.data_preprocessor.augment.mix_ratio": 1 / 16})
