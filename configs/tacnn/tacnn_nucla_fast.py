"""Our short recipe for Northwestern-UCLA."""

_base_ = ["../_base_/tacnn_fast.py"]

model = dict(
    data_preprocessor=dict(
        layout="kinect_v1", center="frame", root_bone=True, augment=dict(rotate=(20, 60, 10), shift=0, mirror=0.5)
    ),
    cls_head=dict(num_classes=10),
)
optim_wrapper = dict(optimizer=dict(lr=4e-3))
auto_scale_lr = dict(base_batch_size=32)
train_cfg = dict(val_interval=1000)
train_dataloader = dict(batch_size=32, dataset=dict(ann_file="data/skeleton/nucla_3d.pkl", split="train"))
test_dataloader = dict(dataset=dict(ann_file="data/skeleton/nucla_3d.pkl", split="val"))
val_dataloader = test_dataloader
