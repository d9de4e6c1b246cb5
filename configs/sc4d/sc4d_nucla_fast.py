"""Our short SC4D recipe for Northwestern-UCLA."""

_base_ = ["../_base_/sc4d_fast.py"]

model = dict(
    data_preprocessor=dict(layout="kinect_v1", center="frame", augment=dict(rotate=(20, 60, 10), mirror=0.5)),
    cls_head=dict(num_classes=10),
)
train_cfg = dict(max_epochs=80, val_interval=1000)
train_dataloader = dict(dataset=dict(ann_file="data/skeleton/nucla_3d.pkl", split="train"))
test_dataloader = dict(dataset=dict(ann_file="data/skeleton/nucla_3d.pkl", split="val"))
val_dataloader = test_dataloader
