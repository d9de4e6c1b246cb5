# "Published" is the paper's top-1 accuracy. The figures measured with this release are in "Our Results".
Collections:
  - Name: Ta-CNN
    README: configs/tacnn/README.md
    Paper:
      URL: https://arxiv.org/abs/2112.04178
      Title: 'Topology-aware Convolutional Neural Network for Efficient Skeleton-based Action Recognition'
    Metadata:
      Our Results: docs/reference/results.md

Models:
  - Name: tacnn_nucla
    Config: configs/tacnn/tacnn_nucla.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: N-UCLA
      Command: mmskel train tacnn_nucla --stream all
      Paper Tables: [7]
      Published: 96.1
      Reproduced: see Our Results
  - Name: tacnn_plus_nucla
    Config: configs/tacnn/tacnn_plus_nucla.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: N-UCLA
      Command: mmskel train tacnn_plus_nucla --stream all
      Paper Tables: [7]
      Published: 97.2
      Reproduced: see Our Results
  - Name: tacnn_sbu
    Config: configs/tacnn/tacnn_sbu.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: SBU
      Command: mmskel train tacnn_sbu --stream all
      Paper Tables: [7]
      Published: 98.5
      Reproduced: see Our Results
  - Name: tacnn_plus_sbu
    Config: configs/tacnn/tacnn_plus_sbu.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: SBU
      Command: mmskel train tacnn_plus_sbu --stream all
      Paper Tables: [7]
      Published: 98.9
      Reproduced: see Our Results
  - Name: tacnn_ntu60_xsub
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub --stream all
      Paper Tables: [1, 2, 6, 8, 11, 12, 14]
      Published: 90.4
      Reproduced: false
  - Name: tacnn_plus_ntu60_xsub
    Config: configs/tacnn/tacnn_plus_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_plus_ntu60_xsub --stream all
      Paper Tables: [6, 8, 10]
      Published: 90.7
      Reproduced: false
  - Name: tacnn_ntu60_xview
    Config: configs/tacnn/tacnn_ntu60_xview.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XView
      Command: mmskel train tacnn_ntu60_xview --stream all
      Paper Tables: [8, 12]
      Published: 94.8
      Reproduced: false
  - Name: tacnn_plus_ntu60_xview
    Config: configs/tacnn/tacnn_plus_ntu60_xview.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XView
      Command: mmskel train tacnn_plus_ntu60_xview --stream all
      Paper Tables: [8]
      Published: 95.1
      Reproduced: false
  - Name: tacnn_ntu120_xsub
    Config: configs/tacnn/tacnn_ntu120_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train tacnn_ntu120_xsub --stream all
      Paper Tables: [4, 5, 9, 13]
      Published: 85.4
      Reproduced: false
  - Name: tacnn_plus_ntu120_xsub
    Config: configs/tacnn/tacnn_plus_ntu120_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train tacnn_plus_ntu120_xsub --stream all
      Paper Tables: [9]
      Published: 85.7
      Reproduced: false
  - Name: tacnn_ntu120_xset
    Config: configs/tacnn/tacnn_ntu120_xset.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSet
      Command: mmskel train tacnn_ntu120_xset --stream all
      Paper Tables: [4, 9]
      Published: 86.8
      Reproduced: false
  - Name: tacnn_plus_ntu120_xset
    Config: configs/tacnn/tacnn_plus_ntu120_xset.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSet
      Command: mmskel train tacnn_plus_ntu120_xset --stream all
      Paper Tables: [9]
      Published: 87.3
      Reproduced: false
  - Name: tacnn_ntu60_xsub:baseline
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:baseline
      Paper Tables: [1, 2, 10]
      Published: 87.4
      Reproduced: false
  - Name: tacnn_ntu60_xsub:vag6
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:vag6
      Paper Tables: [1]
      Published: 87.8
      Reproduced: false
  - Name: tacnn_ntu60_xsub:vag10
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:vag10
      Paper Tables: [1]
      Published: 87.8
      Reproduced: false
  - Name: tacnn_ntu60_xsub:cag10_vag10
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:cag10_vag10
      Paper Tables: [1, 11]
      Published: 88.7
      Reproduced: false
  - Name: tacnn_ntu60_xsub:ca
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:ca
      Paper Tables: [2]
      Published: 87.9
      Reproduced: false
  - Name: tacnn_ntu60_xsub:ca_fm
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:ca_fm
      Paper Tables: [2]
      Published: 88.3
      Reproduced: false
  - Name: tacnn_ntu60_xsub:ca_fm_sgc
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:ca_fm_sgc
      Paper Tables: [2]
      Published: 88.1
      Reproduced: false
  - Name: tacnn_ntu60_xsub:cag6_vag6
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:cag6_vag6
      Paper Tables: [11]
      Published: 88.5
      Reproduced: false
  - Name: tacnn_ntu60_xsub:cag6_vag8
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:cag6_vag8
      Paper Tables: [11]
      Published: 88.5
      Reproduced: false
  - Name: tacnn_ntu60_xsub:cag6_vag10
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:cag6_vag10
      Paper Tables: [11]
      Published: 88.6
      Reproduced: false
  - Name: tacnn_ntu60_xsub:cag8_vag6
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:cag8_vag6
      Paper Tables: [11]
      Published: 88.4
      Reproduced: false
  - Name: tacnn_ntu60_xsub:cag8_vag8
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:cag8_vag8
      Paper Tables: [11]
      Published: 88.5
      Reproduced: false
  - Name: tacnn_ntu60_xsub:cag8_vag10
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:cag8_vag10
      Paper Tables: [11]
      Published: 88.5
      Reproduced: false
  - Name: tacnn_ntu60_xsub:cag10_vag8
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:cag10_vag8
      Paper Tables: [11]
      Published: 88.4
      Reproduced: false
  - Name: tacnn_ntu120_xsub:mixup
    Config: configs/tacnn/tacnn_ntu120_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train tacnn_ntu120_xsub:mixup
      Paper Tables: [5]
      Published: 79.8
      Reproduced: false
  - Name: tacnn_ntu120_xsub:mix_all
    Config: configs/tacnn/tacnn_ntu120_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train tacnn_ntu120_xsub:mix_all
      Paper Tables: [5]
      Published: 75.7
      Reproduced: false
  - Name: tacnn_ntu120_xsub:mix_1in2
    Config: configs/tacnn/tacnn_ntu120_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train tacnn_ntu120_xsub:mix_1in2
      Paper Tables: [13]
      Published: 82.0
      Reproduced: false
  - Name: tacnn_ntu120_xsub:mix_1in4
    Config: configs/tacnn/tacnn_ntu120_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train tacnn_ntu120_xsub:mix_1in4
      Paper Tables: [13]
      Published: 82.0
      Reproduced: false
  - Name: tacnn_ntu120_xsub:mix_1in8
    Config: configs/tacnn/tacnn_ntu120_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train tacnn_ntu120_xsub:mix_1in8
      Paper Tables: [13]
      Published: 82.1
      Reproduced: false
  - Name: tacnn_ntu120_xsub:mix_1in32
    Config: configs/tacnn/tacnn_ntu120_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train tacnn_ntu120_xsub:mix_1in32
      Paper Tables: [13]
      Published: 82.3
      Reproduced: false
  - Name: tacnn_ntu120_xsub:no_mix
    Config: configs/tacnn/tacnn_ntu120_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSub
      Command: mmskel train tacnn_ntu120_xsub:no_mix --stream all
      Paper Tables: [4, 5]
      Published: {joint: 82.1, bone: 82.3, joint_motion: 77.2, bone_motion: 76.9}
      Reproduced: false
  - Name: tacnn_ntu120_xset:no_mix
    Config: configs/tacnn/tacnn_ntu120_xset.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSet
      Command: mmskel train tacnn_ntu120_xset:no_mix --stream all
      Paper Tables: [4]
      Published: {joint: 83.5, bone: 84.0, joint_motion: 78.7, bone_motion: 78.6}
      Reproduced: false
  - Name: tacnn_ntu60_xsub:no_mix
    Config: configs/tacnn/tacnn_ntu60_xsub.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub
      Command: mmskel train tacnn_ntu60_xsub:no_mix --stream all
      Paper Tables: [12]
      Published: {joint: 88.7, bone: 87.1, joint_motion: 84.9, bone_motion: 84.2}
      Reproduced: false
  - Name: tacnn_ntu60_xview:no_mix
    Config: configs/tacnn/tacnn_ntu60_xview.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XView
      Command: mmskel train tacnn_ntu60_xview:no_mix --stream all
      Paper Tables: [12]
      Published: {joint: 93.3, bone: 93.0, joint_motion: 90.1, bone_motion: 89.2}
      Reproduced: false
  - Name: tacnn_ntu60_xsub_2d
    Config: configs/tacnn/tacnn_ntu60_xsub_2d.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XSub-2D
      Command: mmskel train tacnn_ntu60_xsub_2d --stream all
  - Name: tacnn_ntu60_xview_2d
    Config: configs/tacnn/tacnn_ntu60_xview_2d.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU60-XView-2D
      Command: mmskel train tacnn_ntu60_xview_2d --stream all
  - Name: tacnn_ntu120_xsub_2d
    Config: configs/tacnn/tacnn_ntu120_xsub_2d.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSub-2D
      Command: mmskel train tacnn_ntu120_xsub_2d --stream all
  - Name: tacnn_ntu120_xset_2d
    Config: configs/tacnn/tacnn_ntu120_xset_2d.py
    In Collection: Ta-CNN
    Metadata:
      Training Data: NTU120-XSet-2D
      Command: mmskel train tacnn_ntu120_xset_2d --stream all
