"""2s-AGCN on NTU RGB+D 120, cross-setup."""

_base_ = ["agcn_ntu120_xsub.py"]

train_dataloader = dict(dataset=dict(split="xset_train"))
val_dataloader = test_dataloader = dict(dataset=dict(split="xset_val"))
