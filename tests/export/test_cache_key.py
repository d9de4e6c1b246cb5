"""The cached cleaning graph is traced again whenever code that shapes it changes."""

import inspect
import shutil
import sys
from pathlib import Path

import onnx
import pytest
import torch
from helpers import ROOT

from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.metadata import LEGACY_CLEANING, CleaningConfig
from mmskel_ext.export import cache_key, tracing
from mmskel_ext.export.operators import TRANSLATIONS


@pytest.fixture
def source_copy(tmp_path, monkeypatch):
    """A copy of the hashed directories, which the key is then computed from."""
    copies = [tmp_path / directory.relative_to(ROOT) for directory in cache_key._PACKAGE_DIRECTORIES]
    for directory, copy in zip(cache_key._PACKAGE_DIRECTORIES, copies, strict=True):
        shutil.copytree(directory, copy, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(cache_key, "_PACKAGE_DIRECTORIES", copies)
    return tmp_path


def find_graph_sources():
    """Return the project's files that run during cleaning, as a profiler records them, and those that translate it."""
    paths = {inspect.getsourcefile(inspect.unwrap(function)) for function in TRANSLATIONS.values()}
    previous_profiler = sys.getprofile()
    sys.setprofile(lambda frame, *_: paths.add(frame.f_code.co_filename))
    try:
        tracing._CleaningModule(Cleaner(CleaningConfig(0.1, 0.3, True, 1, True, True, True), 3))(
            torch.rand(2, 9, 17, 4)
        )
    finally:
        sys.setprofile(previous_profiler)
    relative_paths = (Path(path).relative_to(ROOT) for path in paths if Path(path).is_relative_to(ROOT))
    return sorted(path for path in relative_paths if path.parts[0] in ("mmskel", "mmskel_ext"))


def test_key_changes_with_each_graph_source_also_after_it_is_moved(source_copy):
    sources = find_graph_sources()
    assert {path.parts[0] for path in sources} == {"mmskel", "mmskel_ext"} and len(sources) >= 6
    (new_directory := source_copy / "mmskel_ext/new_package").mkdir()
    key = cache_key.compute_code_hash()
    for index, source in enumerate(sources):
        moved = (source_copy / source).rename(new_directory / f"module_{index}.py")
        assert cache_key.compute_code_hash() == key, source
        moved.write_bytes(moved.read_bytes() + b"THRESHOLD = 2\n")
        previous_key, key = key, cache_key.compute_code_hash()
        assert key != previous_key, source


def test_cleaning_graph_is_traced_again_only_for_other_sizes_rules_code_or_libraries(source_copy, monkeypatch):
    traced_joint_counts = []

    def record_trace(module, example, *_):
        traced_joint_counts.append(example.shape[2])
        return onnx.ModelProto(doc_string=f"trace {len(traced_joint_counts)}")

    def load_graph(joint_count, cleaning=LEGACY_CLEANING):
        return tracing._load_cleaning_graph(joint_count, 3, Cleaner(cleaning, 3)).doc_string

    monkeypatch.setenv("MMSKEL_CACHE", str(source_copy / "cache"))
    monkeypatch.setattr(tracing, "_convert_to_onnx", record_trace)
    assert [load_graph(joint_count) for joint_count in (17, 25, 17)] == ["trace 1", "trace 2", "trace 1"]
    (source_copy / "mmskel/new_module.py").write_text("THRESHOLD = 2\n")
    assert load_graph(17) == "trace 3"
    monkeypatch.setattr(cache_key, "version", lambda _: "another release")
    assert load_graph(17) == "trace 4"
    assert load_graph(17, CleaningConfig(min_joint_confidence=0.1)) == "trace 5"
    assert traced_joint_counts == [17, 25, 17, 17, 17]
