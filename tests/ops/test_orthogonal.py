import torch

from mmskel_ext.ops.orthogonal import orthogonalize_matrices


def test_padded_batch_matches_the_iteration_on_singular_values():
    """float64 takes the path of a GPU."""
    torch.manual_seed(0)
    shapes = [(30, 9), (1, 1), (64, 288), (70, 600), (6, 30), (600, 70), (70, 600)]
    matrices = [torch.randn(shape, dtype=torch.float64) * 10**index for index, shape in enumerate(shapes)]
    for matrix, actual in zip(matrices, orthogonalize_matrices(matrices, torch.float64), strict=True):
        left, values, right = torch.linalg.svd(matrix, full_matrices=False)
        values = values / values.norm()
        for _ in range(4):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        torch.testing.assert_close(actual, left * values @ right, atol=1e-5, rtol=0)
