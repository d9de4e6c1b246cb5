"""Checkpoints store the identity of their training data, so its definition must never change."""

import lzma

from helpers import ROOT

from mmskel.io.annotations.storage import load_annotations
from mmskel_ext.checkpoints.training_data import TrainingData

FIXTURES = ROOT / "tests/fixtures"


def test_identity_equals_the_digest_that_the_release_stored(tmp_path):
    recordings_path = tmp_path / "recordings.pkl"
    recordings_path.write_bytes(lzma.decompress((FIXTURES / "annotations_v2.pkl.xz").read_bytes()))
    paths = FIXTURES / "annotations_v1.pkl", recordings_path
    identities = [TrainingData.from_split(load_annotations(path), "train").identity for path in paths]
    assert identities == ["8fcdea42db9478fd", "9598244a11655b17"]
