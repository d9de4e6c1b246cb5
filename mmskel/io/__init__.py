"""Readers and writers of keypoint, label and annotation files. All input is validated here."""
