"""The base of the SC4D paper's ablations (section 4.2): K=3, C=32 and grid 32, on NTU RGB+D 60's first camera."""

_base_ = ["sc4d_ntu60_xsub.py"]

model = dict(data_preprocessor=dict(grid=32, bone_points=0), backbone=dict(base_channels=32, kernel_size=3))
train_dataloader = dict(dataset=dict(split="camera1_xsub_train"))
val_dataloader = test_dataloader = dict(dataset=dict(split="camera1_xsub_val"))

ablations = dict(
    # Table 2
    sparse_c4d={
        "model.data_preprocessor.grid": 16,
        "model.backbone": dict(base_channels=16, residual=False, embedding=False),
    },
    # Tables 3 and 4
    **{f"grid{size}": {"model.data_preprocessor.grid": size} for size in (16, 64, 128)},
    **{f"k{size}": {"model.backbone.kernel_size": size} for size in (4, 5, 6)},
    **{f"c{width}": {"model.backbone.base_channels": width} for width in (64, 128)},
    # Table 5. The paper does not give its dilation.
    edge={"model.data_preprocessor": dict(grid=64, bone_points="auto")},
    edge_dilate={"model.data_preprocessor": dict(grid=64, bone_points="auto", dilation=1)},
)
