"""The metadata schema, against JSON that an earlier release stored."""

import json
import lzma
import re

import onnx
import pytest
from helpers import ROOT
from msgspec.structs import replace

from mmskel import InputError
from mmskel.data.metadata import ModelMetadata
from mmskel.inference.onnx_backend import ExportedModel
from mmskel.tasks import get_model_task
from mmskel_ext.checkpoints.files import Checkpoint


def decompress_fixture(name):
    return lzma.decompress((ROOT / "tests/fixtures" / f"{name}.xz").read_bytes())


@pytest.mark.parametrize(
    ("name", "task_name"),
    [
        ("tacnn_final_v4.pth", "classification"),
        ("tacnn_final_v3.pth", "classification"),
        ("events_final_v3.pth", "detection"),
    ],
)
def test_rebuilt_model_writes_the_stored_bytes(name, task_name, tmp_path):
    (tmp_path / name).write_bytes(decompress_fixture(name))
    checkpoint = Checkpoint.read(tmp_path / name)
    stored = bytes(checkpoint.weights["description"].tolist())
    rebuilt = bytes(checkpoint.build_model().state_dict()["description"].tolist())
    if "v3" in name:  # without what version 4 adds
        rebuilt = re.sub(
            rb', "cleaning": .*?"confidence_scale": null', b"", rebuilt.replace(b'"version": 4', b'"version": 3')
        )
    assert rebuilt.replace(b', "frame_step": 1}', b"}") == stored  # the detection fixture predates this key
    assert get_model_task(ModelMetadata.from_json(stored)).name == task_name


@pytest.mark.parametrize(
    ("edit_member", "message"),
    [
        (lambda member: member.update(version=5), "version 5.*Upgrade"),
        (lambda member: member.update(denoising={}), "unknown key 'denoising'.*Upgrade"),
        (lambda member: member.update(temperature=0), "temperature cannot be 0"),
        (lambda member: member.update(classes=["a", "b", "c"]), "implies 3 scores"),
        (lambda member: member["preprocessing"].update(stream="x"), "stream cannot be 'x'"),
        (lambda member: member.pop("backbone"), "corrupt.*backbone"),
    ],
)
def test_export_with_invalid_metadata_is_rejected(edit_member, message):
    graph = onnx.load_from_string(decompress_fixture("export_v2.onnx"))
    (entry,) = (entry for entry in graph.metadata_props if entry.key == "members")
    members = json.loads(entry.value)
    edit_member(members[0])
    entry.value = json.dumps(members)
    with pytest.raises(InputError, match=message):
        ExportedModel(graph.SerializeToString())


def test_replace_validates_the_new_value():
    (metadata,) = ExportedModel(decompress_fixture("export_v2.onnx")).members
    with pytest.raises(InputError, match="num_clips cannot be 0"):
        replace(metadata.preprocessing, num_clips=0)
