# "Published" is the paper's top-1 accuracy. The figures measured with this release are in "Our Results".
Collections:
  - Name: ST-GCN++ for your own data
    README: configs/stgcnpp/README.md
    Paper:
      URL: https://arxiv.org/abs/2205.09443
      Title: 'PYSKL: Towards Good Practices for Skeleton Action Recognition'
    Metadata:
      Our Results: docs/reference/results.md

Models:
  - Name: stgcnpp
    Config: configs/stgcnpp/stgcnpp.py
    In Collection: ST-GCN++ for your own data
    Metadata:
      Training Data: your own
      Command: mmskel train stgcnpp --ann-file my.pkl
  - Name: stgcnpp_small
    Config: configs/stgcnpp/stgcnpp_small.py
    In Collection: ST-GCN++ for your own data
    Metadata:
      Training Data: your own
      Command: mmskel train stgcnpp_small --ann-file my.pkl
