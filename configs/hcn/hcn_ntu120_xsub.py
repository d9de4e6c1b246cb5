"""HCN on NTU RGB+D 120, cross-subject."""

_base_ = ["hcn_ntu60_xsub.py"]

model = dict(cls_head=dict(num_classes=120))
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(ann_file="data/skeleton/ntu120_3d.pkl"))
