"""The maximum over persons (maxout) of Ta-CNN and HCN, which computes no absent person."""

from collections.abc import Callable

import torch
from torch import Tensor


def compute_person_maximum(
    compute_features: Callable[[Tensor, Tensor], Tensor], clips: Tensor, present: Tensor | None, slots: int | None
) -> Tensor:
    """Return the maximum (N, features) over the persons present in each clip; zeros for an empty clip.

    Args:
        compute_features: Maps persons (P, T, V, C) and their presence (P,) to non-negative features (P, features).
        clips: (N, M, T, V, C).
        present: (N, M), true for each person who is present. With None, all-zero persons are absent.
        slots: The number of persons to compute, at least the number present. With None it is counted.
    """
    tracks = clips.flatten(0, 1)
    present = tracks.flatten(1).ne(0).any(1) if present is None else present.flatten()
    if torch.compiler.is_exporting() or len(tracks) == 1 or (slots is None and present.all()):
        features = compute_features(tracks, present) * present.unsqueeze(1)
    else:
        # At least one row, so that every parameter has a gradient and DDP's ranks stay synchronized.
        rows = (~present).to(torch.uint8).argsort(stable=True)[: slots or max(1, int(present.sum()))]
        is_row_present = present[rows]
        row_features = compute_features(tracks.index_select(0, rows), is_row_present) * is_row_present.unsqueeze(1)
        features = row_features.new_zeros((len(tracks), row_features.shape[1])).index_copy(0, rows, row_features)
    return features.unflatten(0, clips.shape[:2]).amax(1)
