"""ST-GCN++ with four of its ten stages at half their width, which a CPU trains in about Ta-CNN's time."""

_base_ = ["stgcnpp.py"]

model = dict(backbone=dict(base_channels=32, num_stages=4, inflate_stages=[2, 4], down_stages=[2, 4]))
optim_wrapper = dict(optimizer=dict(type="MuonAdamW", lr=9e-3))
