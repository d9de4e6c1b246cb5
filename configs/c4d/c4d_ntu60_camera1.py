"""The dense C4D of the SC4D paper's Tables 1 and 2, on NTU RGB+D 60's first camera."""

_base_ = ["../sc4d/sc4d_ntu60_camera1.py"]

model = dict(data_preprocessor=dict(grid=16), backbone=dict(_delete_=True, type="C4D", base_channels=16))
ablations = dict(
    _delete_=True,
    s1={"model.data_preprocessor.features": "occupancy"},
    s2={"model.data_preprocessor.features": "person_and_joint"},
)
