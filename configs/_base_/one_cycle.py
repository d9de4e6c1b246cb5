"""The one-cycle schedule of the short recipes. It scales with the number of epochs."""

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=3e-3, weight_decay=0.05, fused=True))
param_scheduler = [dict(type="PeakOneCycleLR", pct_start=0.15, by_epoch=False)]
