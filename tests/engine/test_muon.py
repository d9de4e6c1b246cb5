import pytest
import torch

from mmskel_ext.engine.optim.muon import MuonAdamW


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (30, 3, 3, 1)])
def test_kernel_update_is_orthogonal_and_bias_update_equals_adamw(shape):
    torch.manual_seed(0)
    kernel, bias, reference_bias = (torch.zeros(size, requires_grad=True) for size in (shape, 5, 5))
    kernel.grad, bias.grad = gradient, reference_bias.grad = torch.randn(shape), torch.randn(5)
    MuonAdamW([kernel, bias], lr=0.1).step()
    torch.optim.AdamW([reference_bias], lr=0.1).step()
    torch.testing.assert_close(bias, reference_bias)
    left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    projected_update = (
        -left.T @ kernel.detach().flatten(1) @ right.T / (0.1 * 0.2 * max(gradient.flatten(1).shape) ** 0.5)
    )
    assert projected_update.diagonal().min() > 0.6 and projected_update.diagonal().max() < 1.25
    assert (projected_update - projected_update.diagonal().diag()).abs().max() < 0.08


@pytest.mark.parametrize("fused", [False, True])
def test_gradient_scaler_skips_overflow_and_unscales_other_steps(fused):
    torch.manual_seed(0)
    gradients = [[torch.randn(8, 4, 3, 3), torch.randn(5)] for _ in range(4)]
    overflow = [torch.full((8, 4, 3, 3), torch.inf), torch.ones(5)]

    def run_steps(steps, scaler):
        weights = [torch.ones_like(gradient, requires_grad=True) for gradient in overflow]
        optimizer = MuonAdamW(weights, lr=0.1, fused=fused)
        for step in steps:
            optimizer.zero_grad()
            scaler.scale(
                sum((weight * gradient).sum() for weight, gradient in zip(weights, step, strict=True))
            ).backward()
            scaler.step(optimizer)
            scaler.update()
        return weights

    scaled = run_steps([*gradients[:2], overflow, *gradients[2:]], torch.amp.GradScaler("cpu"))
    torch.testing.assert_close(scaled, run_steps(gradients, torch.amp.GradScaler("cpu", enabled=False)))


def test_maximize_and_closure_apply_to_kernels():
    kernel = torch.zeros(2, 2, 1, 1, requires_grad=True)
    MuonAdamW([kernel], maximize=True).step(lambda: kernel.sum().backward())
    assert (kernel > 0).all()
