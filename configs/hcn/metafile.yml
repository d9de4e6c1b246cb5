# "Published" is the paper's top-1 accuracy. The figures measured with this release are in "Our Results".
Collections:
  - Name: HCN
    README: configs/hcn/README.md
    Paper:
      URL: https://arxiv.org/abs/1804.06055
      Title: 'Co-occurrence Feature Learning from Skeleton Data for Action Recognition and Detection with Hierarchical Aggregation'
    Metadata:
      Our Results: docs/reference/results.md

Models:
  - Name: hcn_ntu60_xsub
    Config: configs/hcn/hcn_ntu60_xsub.py
    In Collection: HCN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train hcn_ntu60_xsub
      Paper Tables: [1, 6, 8]
      Published: 86.5
      Reproduced: false
  - Name: hcn_ntu120_xsub
    Config: configs/hcn/hcn_ntu120_xsub.py
    In Collection: HCN
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train hcn_ntu120_xsub
      Paper Tables: [3]
      Published: 76.5
      Reproduced: false
  - Name: hcn_ntu120_xsub:skeleton_mix
    Config: configs/hcn/hcn_ntu120_xsub.py
    In Collection: HCN
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train hcn_ntu120_xsub:skeleton_mix
      Paper Tables: [3]
      Published: 76.5
      Reproduced: false
  - Name: hcn_ntu120_xset
    Config: configs/hcn/hcn_ntu120_xset.py
    In Collection: HCN
    Metadata:
      Training Data: NTU120-XSet
      Command: mmskel train hcn_ntu120_xset
      Paper Tables: [3]
      Published: 75.1
      Reproduced: false
  - Name: hcn_ntu120_xset:skeleton_mix
    Config: configs/hcn/hcn_ntu120_xset.py
    In Collection: HCN
    Metadata:
      Training Data: NTU120-XSet
      Command: mmskel train hcn_ntu120_xset:skeleton_mix
      Paper Tables: [3]
      Published: 78.2
      Reproduced: false
