"""The rows of the Ta-CNN paper's ablation tables. ``CONFIG:NAME`` selects one; ``tacnn/README.md`` lists them."""

ablations = dict(
    # Tables 1 and 2
    baseline={"model.backbone": dict(cag_groups=None, vag_groups=None)},
    vag6={"model.backbone": dict(cag_groups=None, vag_groups=6)},
    vag10={"model.backbone": dict(cag_groups=None, vag_groups=10)},
    ca={"model.backbone": dict(mapping=False, grouping="none")},
    ca_fm={"model.backbone": dict(grouping="none")},
    ca_fm_sgc={"model.backbone": dict(grouping="single")},
    # Table 11
    **{
        f"cag{cag}_vag{vag}": {"model.backbone": dict(cag_groups=cag, vag_groups=vag)}
        for cag in (6, 8, 10)
        for vag in (6, 8, 10)
    },
    # Tables 4, 5, 12 and 13. The paper gives no alpha for mixup; 0.2 is MMAction2's default.
    no_mix={"model.data_preprocessor.augment": dict(mix_ratio=0.0)},
    mixup={"model.data_preprocessor.augment": dict(mix_ratio=1.0, mixup_alpha=0.2)},
    mix_all={"model.data_preprocessor.augment": dict(mix_ratio=1.0)},
    **{f"mix_1in{count}": {"model.data_preprocessor.augment": dict(mix_ratio=1 / count)} for count in (2, 4, 8, 32)},
)
