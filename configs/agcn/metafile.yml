# "Published" is the paper's top-1 accuracy. The figures measured with this release are in "Our Results".
Collections:
  - Name: 2s-AGCN with SkeletonMix
    README: configs/agcn/README.md
    Paper:
      URL: https://arxiv.org/abs/1805.07694
      Title: 'Two-Stream Adaptive Graph Convolutional Networks for Skeleton-Based Action Recognition'
    Metadata:
      Our Results: docs/reference/results.md

Models:
  - Name: agcn_ntu120_xsub
    Config: configs/agcn/agcn_ntu120_xsub.py
    In Collection: 2s-AGCN with SkeletonMix
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train agcn_ntu120_xsub
      Paper Tables: [3]
      Published: 76.4
      Reproduced: false
  - Name: agcn_ntu120_xsub:skeleton_mix
    Config: configs/agcn/agcn_ntu120_xsub.py
    In Collection: 2s-AGCN with SkeletonMix
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train agcn_ntu120_xsub:skeleton_mix
      Paper Tables: [3]
      Published: 76.9
      Reproduced: false
  - Name: agcn_ntu120_xset
    Config: configs/agcn/agcn_ntu120_xset.py
    In Collection: 2s-AGCN with SkeletonMix
    Metadata:
      Training Data: NTU120-XSet
      Command: mmskel train agcn_ntu120_xset
      Paper Tables: [3]
      Published: 78.4
      Reproduced: false
  - Name: agcn_ntu120_xset:skeleton_mix
    Config: configs/agcn/agcn_ntu120_xset.py
    In Collection: 2s-AGCN with SkeletonMix
    Metadata:
      Training Data: NTU120-XSet
      Command: mmskel train agcn_ntu120_xset:skeleton_mix
      Paper Tables: [3]
      Published: 80.0
      Reproduced: false
