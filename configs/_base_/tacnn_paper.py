"""The schedule of the Ta-CNN paper's section 4.2, and the head's initialization in its authors' code."""

_base_ = ["tacnn.py"]

model = dict(cls_head=dict(init_cfg=dict(type="Normal", layer="Linear", std=0.01)))
split_batch = True  # several processes share the paper's batch size
train_cfg = dict(max_epochs=800)
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-3, weight_decay=1e-4, fused=True))
param_scheduler = [dict(type="MultiStepLR", milestones=[650, 730, 770], gamma=0.1)]
