import os
import pickle
import struct

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from pickled_call import PickledCall

from mmskel.errors import InputError
from mmskel.io.pickle.safe_loader import load_pickle

FROM_BUFFER = np.zeros(1).__reduce_ex__(5)[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.pkl"


@given(
    arrays.arrays(arrays.floating_dtypes() | arrays.integer_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)),
    st.integers(2, 5),
    st.randoms(),
)
def test_arrays_round_trip_in_any_protocol_and_memory_order(path, array, protocol, random):
    array = array.transpose(random.sample(range(array.ndim), array.ndim))
    path.write_bytes(pickle.dumps([array, array], protocol))
    first, second = load_pickle(path)
    np.testing.assert_array_equal(first, array)
    assert first is second and type(first) is np.ndarray and first.shape == array.shape


def test_numpy_1_module_names_are_accepted(path):
    path.write_bytes(pickle.dumps([np.eye(2), np.int64(3)], 2).replace(b"numpy._core", b"numpy.core"))
    array, scalar = load_pickle(path)
    assert (array.tolist(), scalar) == ([[1, 0], [0, 1]], 3)


@pytest.mark.parametrize("protocol", [2, 5])
def test_mmaction2_score_dump_loads_as_arrays(path, protocol):
    scores = torch.rand(3, 5)
    dump = [{"pred_score": scores[1], "gt_label": torch.tensor([4]), "half": scores.half().T, "none": torch.empty(0)}]
    path.write_bytes(pickle.dumps(dump, protocol))
    np.testing.assert_equal(load_pickle(path), [{key: value.numpy() for key, value in dump[0].items()}])


def test_unsafe_global_is_rejected_without_running(path, tmp_path):
    path.write_bytes(pickle.dumps({"annotations": PickledCall(os.mkdir, str(tmp_path / "ran"))}))
    with pytest.raises(InputError, match=r"file\.pkl: unsafe pickle.*mkdir"):
        load_pickle(path)
    assert not (tmp_path / "ran").exists()


def test_pickle_nested_in_tensor_storage_is_not_run(path, tmp_path):
    inner = pickle.dumps(PickledCall(os.mkdir, str(tmp_path / "ran")), 2)
    path.write_bytes(pickle.dumps(PickledCall(torch.storage._load_from_bytes, inner)))
    with pytest.raises(InputError, match="corrupt"):
        load_pickle(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps(list(range(99)))[:-9],
        b"",
        pickle.dumps([PickledCall(FROM_BUFFER, data, np.dtype("u1"), (9999,), "C") for data in [bytes(9999)] * 99]),
        b"frame,x,y\n",
        b"\x80\x05\x96" + struct.pack("<Q", 1 << 40),
        pickle.dumps(PickledCall(FROM_BUFFER, b"12345678", np.dtype(object), (1,), "C")),
        pickle.dumps(PickledCall(np.ndarray, 0, state=(1, (9,), np.dtype(object), False, []))),
    ],
    ids=["truncated", "empty", "expansion", "text", "declared_size", "object_buffer", "short_data"],
)
def test_corrupt_pickle_error_names_the_file(path, data):
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"file\.pkl: .*corrupt"):
        load_pickle(path)


def test_huge_memo_index_allocates_no_memory(path):
    path.write_bytes(b"\x80\x02K\x07r\xff\xff\xff\x7f.")
    assert load_pickle(path) == 7
