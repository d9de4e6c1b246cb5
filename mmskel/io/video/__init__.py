"""Pose estimation on videos, which needs the ``video`` extra. MediaPipe and OpenCV are imported on first use."""
