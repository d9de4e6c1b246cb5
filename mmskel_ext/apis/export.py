"""Exporting: fuse checkpoints, trace them into one ONNX graph from raw keypoints to scores, and verify it."""

import json
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

from mmskel.data.metadata.preprocessing import get_grid_shape
from mmskel.errors import InputError
from mmskel.inference.onnx_backend import EXPORT_VERSION, OUTPUT_NAMES, ExportedModel
from mmskel.tasks.uncertainty import REASONS
from mmskel.utils.checksums import contains_bytes
from mmskel.utils.outputs import OutputKind, validate_output, write_output
from mmskel_ext.checkpoints.training_data import TRAINING_DATA_KEY
from mmskel_ext.engine.devices import DeviceName, choose_device, log_device, move_to_device
from mmskel_ext.evaluation.checkpoint_backend import FusedModel
from mmskel_ext.export.tracing import trace_model
from mmskel_ext.export.verification import ExportMismatchError, verify_export

MAX_WEIGHT_BYTES = 2_000_000_000  # an ONNX file is limited to 2 GiB
MAX_COLUMNS = 1 << 24  # the entries for one clip in the lookup table from cell to row
# Releases without checksums are recognized by a metadata key, in its protobuf encoding.
_EXPORTED_MODEL = OutputKind("exported model", ".onnx", lambda path: contains_bytes(path, b"\n\x0emmskel_version\x12"))


def export(
    model: str | Path | Sequence[str | Path], output: str | Path, device: DeviceName = None, overwrite: bool = False
) -> float:
    """Export checkpoints or work dirs, fused, as one ONNX file that is verified against PyTorch on synthetic clips.

    Args:
        model: One or more checkpoints or work dirs.
        output: The .onnx file to write.
        device: The device on which PyTorch scores those clips; by default the CPU. Tracing always runs on the CPU.
        overwrite: Replace an existing ``output`` that is not an unmodified export.

    Returns:
        The maximum difference between a score of the file and that of PyTorch.
    """
    paths = [Path(model)] if isinstance(model, str | Path) else [Path(path) for path in model]
    _validate_paths(paths, Path(output))
    validate_output(Path(output), _EXPORTED_MODEL, paths, overwrite)
    torch_device, fused = choose_device(device or "cpu"), FusedModel(*paths)
    _validate_size(fused, " and ".join(map(str, paths)))
    with write_output(output, _EXPORTED_MODEL) as file:
        log_device(torch_device)
        graph = trace_model(fused)
        for key, value in _build_metadata(fused).items():
            graph.metadata_props.add(key=key, value=json.dumps(value))
        try:
            difference = verify_export(ExportedModel(graph.SerializeToString()), move_to_device(fused, torch_device))
        except ExportMismatchError as error:
            raise InputError(
                f"The exported {error}, so {output} was not written. "
                "Try the versions of torch, onnxscript and onnxruntime in constraints.txt."
            ) from None
        del graph.graph.output[len(OUTPUT_NAMES) :]  # the positions, which only verification reads
        file.write(graph.SerializeToString())
    return difference


def _validate_paths(paths: list[Path], output: Path) -> None:
    if output.suffix.lower() != ".onnx":
        raise InputError(f"The output's name must end in .onnx, but is {output}.")
    if not paths:
        raise InputError("There is no model to export. Pass a checkpoint or a work dir.")
    for path in paths:
        if path.suffix.lower() == ".onnx":
            raise InputError(f"{path} is already exported. Pass a checkpoint or a work dir.")


def _validate_size(fused: FusedModel, name: str) -> None:
    weight_bytes = sum(weight.nbytes for weight in fused.parameters())
    if weight_bytes > MAX_WEIGHT_BYTES:
        raise InputError(
            f"The weights of {name} take {weight_bytes / 1e9:.1f} GB, and an ONNX file is limited to "
            f"{MAX_WEIGHT_BYTES / 1e9:g} GB. Export fewer runs to a file, or train a narrower model."
        )
    for settings in (description.preprocessing for description in fused.descriptions):
        if settings.grid is not None:
            column_count = settings.num_clips * prod(get_grid_shape(settings.grid)[-fused.layout.dims :])
            if column_count > MAX_COLUMNS:
                raise InputError(
                    f"The grid of {name} is too large to export: its spatial cells times num_clips are "
                    f"{column_count:,}, and the limit is {MAX_COLUMNS:,}. "
                    "Train with a smaller grid, or predict from the checkpoint."
                )


def _build_metadata(fused: FusedModel) -> dict[str, Any]:
    """Return the metadata entries of the exported file."""
    metadata = {"mmskel_version": EXPORT_VERSION, "classes": fused.classes, "layout": fused.layout.to_dict()}
    metadata["members"] = [description.to_dict() for description in fused.descriptions]
    metadata["reasons"] = REASONS
    metadata[TRAINING_DATA_KEY] = fused.training_data.to_dict()
    return metadata
