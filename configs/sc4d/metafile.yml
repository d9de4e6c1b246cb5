# "Published" is the paper's top-1 accuracy. The figures measured with this release are in "Our Results".
Collections:
  - Name: SC4D
    README: configs/sc4d/README.md
    Paper:
      Title: 'SC4D: A Sparse 4D Convolutional Network for Skeleton-Based Action Recognition'
    Metadata:
      Our Results: docs/reference/results.md

Models:
  - Name: sc4d_ntu60_xsub
    Config: configs/sc4d/sc4d_ntu60_xsub.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train sc4d_ntu60_xsub --stream all
      Paper Tables: [7]
      Published: 90.5
      Reproduced: false
  - Name: sc4d_shrec14
    Config: configs/sc4d/sc4d_shrec14.py
    In Collection: SC4D
    Metadata:
      Training Data: SHREC17-14
      Command: mmskel train sc4d_shrec14 --stream all
      Paper Tables: [8]
      Published: 95.8
      Reproduced: false
  - Name: sc4d_shrec28
    Config: configs/sc4d/sc4d_shrec28.py
    In Collection: SC4D
    Metadata:
      Training Data: SHREC17-28
      Command: mmskel train sc4d_shrec28 --stream all
      Paper Tables: [8]
      Published: 93.6
      Reproduced: false
  - Name: sc4d_ntu60_camera1:sparse_c4d
    Config: configs/sc4d/sc4d_ntu60_camera1.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train sc4d_ntu60_camera1:sparse_c4d
      Paper Tables: [2]
      Published: 82.1
      Reproduced: false
  - Name: sc4d_ntu60_camera1
    Config: configs/sc4d/sc4d_ntu60_camera1.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train sc4d_ntu60_camera1
      Paper Tables: [3, 4]
      Published: 87.9
      Reproduced: false
  - Name: sc4d_ntu60_camera1:grid16
    Config: configs/sc4d/sc4d_ntu60_camera1.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train sc4d_ntu60_camera1:grid16
      Paper Tables: [3]
      Published: 86.6
      Reproduced: false
  - Name: sc4d_ntu60_camera1:grid64
    Config: configs/sc4d/sc4d_ntu60_camera1.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train sc4d_ntu60_camera1:grid64 --stream all
      Paper Tables: [3, 5, 6]
      Published: {joint: 88.8, bone: 86.9, joint_motion: 81.5, fused: 90.7}
      Reproduced: false
  - Name: sc4d_ntu60_camera1:grid128
    Config: configs/sc4d/sc4d_ntu60_camera1.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train sc4d_ntu60_camera1:grid128
      Paper Tables: [3]
      Published: 88.5
      Reproduced: false
  - Name: sc4d_ntu60_camera1:k4
    Config: configs/sc4d/sc4d_ntu60_camera1.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train sc4d_ntu60_camera1:k4
      Paper Tables: [4]
      Published: 89.0
      Reproduced: false
  - Name: sc4d_ntu60_camera1:k5
    Config: configs/sc4d/sc4d_ntu60_camera1.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train sc4d_ntu60_camera1:k5
      Paper Tables: [4]
      Published: 90.2
      Reproduced: false
  - Name: sc4d_ntu60_camera1:k6
    Config: configs/sc4d/sc4d_ntu60_camera1.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train sc4d_ntu60_camera1:k6
      Paper Tables: [4]
      Published: 89.8
      Reproduced: false
  - Name: sc4d_ntu60_camera1:c64
    Config: configs/sc4d/sc4d_ntu60_camera1.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train sc4d_ntu60_camera1:c64
      Paper Tables: [4]
      Published: 89.1
      Reproduced: false
  - Name: sc4d_ntu60_camera1:c128
    Config: configs/sc4d/sc4d_ntu60_camera1.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train sc4d_ntu60_camera1:c128
      Paper Tables: [4]
      Published: 89.4
      Reproduced: false
  - Name: sc4d_ntu60_camera1:edge
    Config: configs/sc4d/sc4d_ntu60_camera1.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train sc4d_ntu60_camera1:edge
      Paper Tables: [5]
      Published: 88.9
      Reproduced: false
  - Name: sc4d_ntu60_camera1:edge_dilate
    Config: configs/sc4d/sc4d_ntu60_camera1.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-Camera1
      Command: mmskel train sc4d_ntu60_camera1:edge_dilate
      Paper Tables: [5]
      Published: 89.7
      Reproduced: false
  - Name: sc4d_ntu60_xsub_2d
    Config: configs/sc4d/sc4d_ntu60_xsub_2d.py
    In Collection: SC4D
    Metadata:
      Training Data: NTU60-XSub-2D
      Command: mmskel train sc4d_ntu60_xsub_2d --stream all
