"""The backend of ``load_model`` for an exported file."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmskel.cleaning.pipeline import Cleaner
from mmskel.data.metadata import ModelMetadata
from mmskel.errors import InputError
from mmskel.tasks import fuse_tasks, get_model_task
from mmskel.tasks.uncertainty import BatchPrediction, compute_uncertainty
from mmskel.utils.optional_dependencies import explain_missing_package
from mmskel.utils.system import get_cpu_count

EXPORT_VERSION = 3
KEYPOINTS_INPUT = "keypoints"  # the graph's input for one raw clip
CLEANED_CLIPS_INPUT = "mended_clips"  # its input for a batch of cleaned clips, by default empty
OUTPUT_NAMES = "scores", "uncertain", "batch_scores", "batch_uncertain"  # for the first clip, then for every clip

_MAX_CLIP_THREADS = 2  # one clip is too small to parallelize further
_MIN_SINGLE_THREADED_CLIPS = 32  # fewer clips do not repay the creation of a second session
_MAX_BATCH_SIZE = 8  # a larger batch would not fit the CPU cache
_MAX_BATCH_POSES = 4096  # N x M x T of a padded batch, so that one long clip does not inflate many short ones

# The export has already run these passes. Repeating them would take much of a short command's time.
_DISABLED_OPTIMIZERS = (
    "CommonSubexpressionElimination",
    "ConstantFolding",
    "ConstantSharing",
    "Level1_RuleBasedTransformer",
    "ReshapeFusion",
    "TransposeOptimizer",
)
_CONV_NODE = b"\x22\x04Conv"  # a node's op_type in the protobuf wire format


def _create_session(contents: bytes, thread_count: int) -> Any:
    with explain_missing_package("an exported file"):
        import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    # This bridges the gaps between layers. The default is far longer, and doubles the latency on busy cores.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "100")
    options.log_severity_level = 3  # errors only: it warns that the default of an input cannot be constant-folded
    options.enable_mem_pattern = False  # it would cache an allocation plan for every clip length
    if _CONV_NODE not in contents:  # the remaining passes only help by choosing a CPU-specific convolution layout
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_order = (
            onnxruntime.ExecutionOrder.PRIORITY_BASED
        )  # the file's order, which frees memory early
    providers = ["CPUExecutionProvider"]
    try:
        return onnxruntime.InferenceSession(contents, options, providers, disabled_optimizers=_DISABLED_OPTIMIZERS)
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise InputError(f"this is not a complete file from `mmskel export` ({error!r}). Export it again.") from None


class ExportedModel:
    """An onnxruntime session for the ``contents`` of a file that ``mmskel export`` wrote.

    Attributes:
        members: The metadata of each fused model.
        cleaner: The cleaning that the members share.
        calibrated: Whether every member has a temperature.
        batch_size: The maximum number of clips in one run of the graph.
    """

    def __init__(self, contents: bytes) -> None:
        self._contents = contents
        self.session = _create_session(contents, min(get_cpu_count(), _MAX_CLIP_THREADS))
        self.members = self._read_members()
        self.layout, self.classes = self.members[0].layout, list(self.members[0].classes)
        self.task = fuse_tasks([get_model_task(member) for member in self.members])
        self.cleaner = Cleaner.from_preprocessing([member.preprocessing for member in self.members], self.layout.dims)
        self.calibrated = all(member.temperature for member in self.members)
        outputs = self.session.get_outputs()
        if (shapes := [output.shape for output in outputs[:1]]) != [[self.task.output_size]]:
            raise InputError(
                f"its metadata implies {self.task.output_size} scores, but its first output has the shape {shapes}. "
                "Export it again."
            )
        self._has_batch_input = len(outputs) >= len(OUTPUT_NAMES)  # version 1 lacks it
        self.batch_size = _MAX_BATCH_SIZE if self._has_batch_input and outputs[2].shape[:1] != [1] else 1

    def _read_members(self) -> list[ModelMetadata]:
        version = self.read_property("mmskel_version")
        if version not in (None, *range(1, EXPORT_VERSION + 1)):
            raise InputError(f"it has format version {version!r}, expected {EXPORT_VERSION}. Upgrade mmskel_ext.")
        members = self.read_property("members")
        if version is None or not members or not isinstance(members, list):
            raise InputError("this is not a file from `mmskel export`: it lacks the model metadata. Export it again.")
        return [ModelMetadata.from_dict(member) for member in members]

    def read_property(self, key: str) -> Any:
        """Return the decoded JSON value of the ONNX metadata property ``key``, or None if it is absent."""
        try:
            return json.loads(self.session.get_modelmeta().custom_metadata_map.get(key, "null"))
        except (ValueError, RecursionError):
            raise InputError(f"its metadata property '{key}' is corrupt. Export it again.") from None

    @cached_property
    def _single_threaded_session(self) -> Any:
        """The session for concurrent batches. They occupy every core, so a worker thread would only add handoffs."""
        return self.session if get_cpu_count() == 1 else _create_session(self._contents, 1)

    def predict_batch(self, clips: Sequence[NDArray]) -> BatchPrediction:
        """Return the scores and uncertainty codes of any number of raw arrays (M, T, V, C), using all cores."""
        if len(clips) == 1:
            return self._run_batch(clips, self.session)
        scores, codes = np.empty((len(clips), self.task.output_size), np.float32), np.empty(len(clips), int)
        session = self._single_threaded_session if len(clips) >= _MIN_SINGLE_THREADED_CLIPS else self.session
        batches = list(_group_by_shape(clips, min(self.batch_size, -(-len(clips) // get_cpu_count()))))

        def fill_rows(indices: list[int]) -> None:
            scores[indices], codes[indices] = self._run_batch([clips[index] for index in indices], session)

        with ThreadPoolExecutor(get_cpu_count()) as pool:
            list(pool.map(fill_rows, reversed(batches)))  # the largest first, so that the threads finish together
        return BatchPrediction(scores, codes)

    def _run_batch(self, clips: Sequence[NDArray], session: Any) -> BatchPrediction:
        outputs = session.run(None, self.build_inputs(clips))
        if len(outputs) >= len(OUTPUT_NAMES):
            return BatchPrediction(*outputs[2:4])
        scores = outputs[-1].reshape(len(clips), -1)  # the only output of version 1
        return BatchPrediction(scores, compute_uncertainty(0, scores.max(1), self.task.output_size))

    def build_inputs(self, clips: Sequence[NDArray]) -> dict[str, NDArray]:
        """Return the graph's inputs for at most ``batch_size`` raw arrays (M, T, V, C).

        The clips are cleaned in numpy, which skips the rules that do not apply. The graph would execute all of them.
        """
        joint_count, dims, channel_count = len(self.layout.joints), self.layout.dims, len(self.layout.channels or "")
        batch = self.cleaner.clean_batch(clips, joint_count)
        if self._has_batch_input:
            unused_clip = np.zeros((0, 0, joint_count, channel_count), np.float32)
            return {KEYPOINTS_INPUT: unused_clip, CLEANED_CLIPS_INPUT: batch}
        confidence = np.ones((*batch.shape[1:4], channel_count - dims), np.float32)
        return {KEYPOINTS_INPUT: np.concatenate([batch[0], confidence], -1)}


def _group_by_shape(clips: Sequence[NDArray], max_size: int) -> Iterator[list[int]]:
    """Yield batches of indices with similar T and equal M, since the graph also computes padded persons."""
    batch: list[int] = []
    for index in sorted(range(len(clips)), key=lambda index: clips[index].shape):
        person_count, frame_count = clips[index].shape[:2]
        is_full = len(batch) == max_size or (len(batch) + 1) * person_count * frame_count > _MAX_BATCH_POSES
        if batch and (is_full or person_count != len(clips[batch[0]])):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
