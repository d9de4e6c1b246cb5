"""Muon's orthogonalization (Jordan et al., 2024): Newton-Schulz steps that move a matrix's singular values toward 1."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmskel_ext.ops.kernels.cpu.versions import is_numba_supported

_POLYNOMIAL = (3.4445, -4.775, 2.0315)  # the authors' Newton-Schulz coefficients
_STEPS = 4
_EPSILON = 1e-7
_MAX_SMALL_SHAPE = (64, 512)  # the short and the long side


def _orthogonalize_padded(matrices: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
    """Iterate on all matrices in one batch, long side last. Zero padding changes no singular value or vector."""
    wide = [matrix.T if matrix.shape[0] > matrix.shape[1] else matrix for matrix in matrices]
    x = wide[0].new_zeros(len(wide), *map(max, zip(*(matrix.shape for matrix in wide), strict=True)), dtype=dtype)
    for padded, matrix in zip(x, wide, strict=True):
        padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    linear, cubic, quintic = _POLYNOMIAL
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + _EPSILON)
    for _ in range(_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    restored = (
        padded.T if matrix.shape[0] > matrix.shape[1] else padded for padded, matrix in zip(x, matrices, strict=True)
    )
    return [padded[: matrix.shape[0], : matrix.shape[1]] for padded, matrix in zip(restored, matrices, strict=True)]


def _orthogonalize_in_groups(matrices: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
    """Batch the small matrices, and large ones with the same long side, to minimize GPU kernel launches."""
    groups: dict[int, list[int]] = {}
    for index, matrix in enumerate(matrices):
        is_small = min(matrix.shape) <= _MAX_SMALL_SHAPE[0] and max(matrix.shape) <= _MAX_SMALL_SHAPE[1]
        groups.setdefault(0 if is_small else max(matrix.shape), []).append(index)
    results: dict[int, Tensor] = {}
    for group in groups.values():
        results.update(zip(group, _orthogonalize_padded([matrices[index] for index in group], dtype), strict=True))
    return [results[index] for index in range(len(matrices))]


def orthogonalize_matrices(matrices: Sequence[Tensor], dtype: torch.dtype) -> Sequence[Tensor]:
    """Scale each matrix to unit Frobenius norm and apply the Newton-Schulz iteration.

    Args:
        matrices: Matrices of any shapes. A CPU kernel overwrites float32 matrices in place.
        dtype: The type to compute in. The CPU kernel always uses float32.
    """
    float32_on_cpu = all(matrix.is_cpu and matrix.dtype == torch.float32 for matrix in matrices)
    if not (matrices and float32_on_cpu and is_numba_supported()):
        return _orthogonalize_in_groups(matrices, dtype)
    from mmskel_ext.ops.kernels.dense.newton_schulz import run_newton_schulz

    scales = [1 / (float(torch.linalg.vector_norm(matrix)) + _EPSILON) for matrix in matrices]
    run_newton_schulz([matrix.numpy() for matrix in matrices], scales, _POLYNOMIAL, _STEPS)
    return matrices
