"""HCN on NTU RGB+D 60, cross-subject, with the recipe that its authors released."""

_base_ = ["../tacnn/tacnn_ntu60_xsub.py"]

model = dict(
    data_preprocessor=dict(test_crop=0.9, augment=dict(rotate=(0, 0, 0), mix_ratio=0.0)),
    backbone=dict(_delete_=True, type="HCN"),
)
train_cfg = dict(max_epochs=500)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"backbone.fc": dict(decay_mult=10)}))
param_scheduler = [dict(type="MultiStepLR", milestones=[350, 430, 470], gamma=0.1)]
ablations = dict(
    _delete_=True,
    skeleton_mix={"model.data_preprocessor.augment.mix_ratio": 1 / 16},
    frames32={"model.data_preprocessor.clip_len": 32},  # the size in Ta-CNN's Table 1
)
