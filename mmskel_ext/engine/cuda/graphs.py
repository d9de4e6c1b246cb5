"""A model's augmentation, forward pass and backward pass as one CUDA graph for each batch shape.

The optimizer stays outside the graph, so MMEngine's schedulers, clipping and checkpoints work unchanged. A replay runs
no Python, so a step with a Python side effect is not captured, and any change to the model discards the graphs.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from mmaction.models.recognizers import BaseRecognizer
from mmengine.optim import OptimWrapper
from torch import Tensor

from mmskel.errors import InputError
from mmskel.utils.logging import logger
from mmskel_ext.models.data_preprocessor import RawBatch, SkeletonPreprocessor
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.ops.monitoring import ModuleSnapshot, has_global_hooks, has_hooks
from mmskel_ext.ops.parity import ParityError, reject_python_rng


def get_unsupported_reason(runner: Any) -> str | None:
    """Return why ``runner``'s training step cannot be a CUDA graph, or None if it can."""
    model, loader = runner.model, runner.train_dataloader
    if runner.distributed:
        return "it does not support distributed training"
    if runner.cfg.get("compile") not in (None, False):
        return "it replaces the step that compile would speed up"
    if not isinstance(model, SkeletonRecognizer):
        return "it requires a SkeletonRecognizer"
    for adapter in (model.backbone_adapter, model.head_adapter):
        if not adapter.replayable:
            return f"the adapter of {adapter.network.__name__} does not declare it replayable"
    if runner.optim_wrapper._accumulative_counts != 1:
        return "it does not accumulate gradients"
    if loader.num_workers or getattr(loader.dataset, "packed_clips", None) is None:
        return "it requires BatchedPoseDataset packed on a GPU, with num_workers=0"
    return None


def _reject_bypassed_code(model: SkeletonRecognizer, optim_wrapper: OptimWrapper) -> None:
    """Raise ``ParityError`` for a hook or an overridden method that the eager step calls and a replay does not."""
    for method, default in (
        (model.train_step, BaseRecognizer.train_step),
        (model.forward, BaseRecognizer.forward),
        (model.data_preprocessor.forward, SkeletonPreprocessor.forward),
        (optim_wrapper.update_params, OptimWrapper.update_params),
    ):
        if getattr(method, "__func__", None) is not default:
            raise ParityError(f"{default.__qualname__} is overridden")
    has_tensor_hooks = any(x._backward_hooks or x._post_accumulate_grad_hooks for x in model.parameters())
    if has_tensor_hooks or has_global_hooks() or any(map(has_hooks, model.modules())):
        raise ParityError("a module or parameter has a hook")


def _run_without_synchronization(function: Callable[[], Any]) -> None:
    """Raise if ``function`` synchronizes with the device. During a capture, that could leave the device unusable."""
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            function()
        finally:
            torch.cuda.set_sync_debug_mode(previous_mode)


class GraphRecorder:
    """Captures graphs into one memory pool, so the outputs of one must be consumed before another is replayed."""

    pool: Any = None

    def capture[Result](self, function: Callable[[], Result]) -> Callable[[], Result]:
        """Capture ``function``, and return a function that replays it into the same output tensors."""
        warmup_stream = torch.cuda.Stream()
        warmup_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(warmup_stream):
            for _ in range(2):  # cuDNN selects its algorithms in these
                function()
            _run_without_synchronization(function)
        torch.cuda.current_stream().wait_stream(warmup_stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self.pool, capture_error_mode="thread_local"):
            result = function()
        self.pool = graph.pool()

        def replay() -> Result:
            graph.replay()
            return result

        return replay


class GraphedStep:
    """Replaces ``model.train_step``.

    Args:
        model: The recognizer, on its device.
        required: Whether a step that cannot be captured is an error. Otherwise training continues eagerly.
    """

    def __init__(self, model: SkeletonRecognizer, required: bool = True) -> None:
        self.model, self.required, self.is_disabled = model, required, False
        self._reset_graphs()

    def _reset_graphs(self) -> None:
        self.graphs: dict[Any, tuple[list[Tensor], Callable[[], Any]]] = {}
        self.recorder, self.snapshot = GraphRecorder(), ModuleSnapshot(self.model)
        self.requires_grad = [tensor.requires_grad for tensor in self.snapshot.tensors]
        self.weights = [weight for weight in self.model.parameters() if weight.requires_grad]

    def __call__(self, data: dict[str, Any], optim_wrapper: OptimWrapper) -> dict[str, Tensor]:
        if self.is_disabled or not isinstance(data["inputs"], Tensor):  # a batch with an oversized clip is a list
            return self.model.train_step(data, optim_wrapper)
        if self.snapshot.has_changed() or self.requires_grad != [x.requires_grad for x in self.snapshot.tensors]:
            self._reset_graphs()
        batch = self.model.data_preprocessor.collect(data, training=True)
        tensors = [x for x in batch if isinstance(x, Tensor)]
        key = (tensors[0].shape, batch.slots)
        if key not in self.graphs:
            try:
                self.graphs[key] = tensors, self._capture_step(batch, optim_wrapper)
            except (RuntimeError, ParityError) as error:
                self._disable(str(error).partition("\n")[0])
                return self.model.train_step(data, optim_wrapper)
        static_inputs, replay = self.graphs[key]
        torch._foreach_copy_(static_inputs, tensors)
        log_values, gradients = replay()
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.grad = gradient
        optim_wrapper.step()
        optim_wrapper.zero_grad()
        return log_values

    def _disable(self, reason: str) -> None:
        if self.required:
            raise InputError(f"The step cannot be captured as a CUDA graph ({reason}). Remove train_cfg.cuda_graph.")
        logger.warning("CUDA graph: off, as the step cannot be captured (%s).", reason)
        self.is_disabled = True
        self.graphs.clear()

    def _capture_step(self, batch: RawBatch, optim_wrapper: OptimWrapper) -> Callable[[], Any]:
        _reject_bypassed_code(self.model, optim_wrapper)
        scaler = getattr(optim_wrapper, "loss_scaler", None)  # it updates its scale in place, so a replay follows it

        def compute_gradients() -> tuple[dict[str, Tensor], list[Tensor]]:
            with optim_wrapper.optim_context(self.model):
                losses = self.model.loss(self.model.data_preprocessor.prepare(batch))
                loss, log_values = self.model.parse_losses(losses)
            raw_gradients = torch.autograd.grad(scaler.scale(loss) if scaler else loss, self.weights)
            # A fused optimizer requires each gradient in its weight's memory layout.
            pairs = zip(self.weights, raw_gradients, strict=True)
            gradients = [g if g.stride() == w.stride() else torch.empty_like(w).copy_(g) for w, g in pairs]
            return {name: value.detach() for name, value in log_values.items()}, gradients

        # The warm-up must change neither batch-norm statistics nor the generator's state.
        buffers, signature = list(self.model.buffers()), ModuleSnapshot(self.model).compute_signature()
        saved_buffers = [buffer.clone() for buffer in buffers]
        try:
            with torch.random.fork_rng([buffers[0].device] if buffers[0].is_cuda else []), reject_python_rng():
                cpu_rng_state = torch.get_rng_state()
                replay = self.recorder.capture(compute_gradients)
                if buffers[0].is_cuda and not cpu_rng_state.equal(torch.get_rng_state()):
                    raise ParityError("the forward pass draws random numbers on the CPU")
        finally:
            for buffer, value in zip(buffers, saved_buffers, strict=True):
                buffer.copy_(value)
        if ModuleSnapshot(self.model).compute_signature() != signature:
            raise ParityError("the forward pass assigns module attributes")
        return replay
