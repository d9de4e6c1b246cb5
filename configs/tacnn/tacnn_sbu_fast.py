"""Our short recipe for SBU Kinect Interaction."""

_base_ = ["../_base_/tacnn_fast.py"]

folds = ["fold1", "fold2", "fold3", "fold4", "fold5"]
model = dict(
    data_preprocessor=dict(layout="sbu", root_bone=True, augment=dict(mirror=0.5, swap=0.5)),
    cls_head=dict(num_classes=8),
)
train_cfg = dict(max_epochs=160, val_interval=1000)
train_dataloader = dict(dataset=dict(ann_file="data/skeleton/sbu_3d.pkl", split="fold1_train"))
test_dataloader = dict(dataset=dict(ann_file="data/skeleton/sbu_3d.pkl", split="fold1_val"))
val_dataloader = test_dataloader
