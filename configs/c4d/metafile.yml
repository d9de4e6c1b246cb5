# "Published" is the paper's top-1 accuracy. The figures measured with this release are in "Our Results".
Collections:
  - Name: C4D
    README: configs/c4d/README.md
    Paper:
      Title: 'SC4D: A Sparse 4D Convolutional Network for Skeleton-Based Action Recognition'
    Metadata:
      Our Results: docs/reference/results.md

Models:
  - Name: c4d_ntu60_camera1:s1
    Config: configs/c4d/c4d_ntu60_camera1.py
    In Collection: C4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train c4d_ntu60_camera1:s1
      Paper Tables: [1]
      Published: 80.6
      Reproduced: false
  - Name: c4d_ntu60_camera1:s2
    Config: configs/c4d/c4d_ntu60_camera1.py
    In Collection: C4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train c4d_ntu60_camera1:s2
      Paper Tables: [1]
      Published: 81.7
      Reproduced: false
  - Name: c4d_ntu60_camera1
    Config: configs/c4d/c4d_ntu60_camera1.py
    In Collection: C4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train c4d_ntu60_camera1
      Paper Tables: [1, 2]
      Published: 82.3
      Reproduced: false
