"""Training several runs concurrently, each in a worker process with its own cores.

Single-threaded runs in parallel have a higher throughput than one run on all threads, and one small network leaves a
GPU idle between its kernels. The number of runs that fit in memory is measured: the first run starts alone, and the
others start after its first iterations.
"""

import logging
import multiprocessing
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

import torch
from mmengine import Config
from mmengine.utils import import_modules_from_strings

from mmskel import limits
from mmskel.errors import InputError
from mmskel.utils.logging import log_to_stderr, logger
from mmskel.utils.system import MAX_PROCESSES, exit_with_parent
from mmskel_ext.compat.logs import close_log_on_exit
from mmskel_ext.compat.runner import reset_start_method
from mmskel_ext.engine import SkeletonRunner
from mmskel_ext.engine.devices import choose_device, log_device
from mmskel_ext.engine.distributed import is_main_process
from mmskel_ext.engine.hooks.progress import Progress, ProgressDisplay, ProgressHook
from mmskel_ext.engine.learning_check import NotLearnedError
from mmskel_ext.engine.runtime import RuntimeState
from mmskel_ext.runs.memory import estimate_runs_per_gpu, get_available_memory, get_peak_memory
from mmskel_ext.runs.plan import RunPlan
from mmskel_ext.runs.validation import PendingRun, list_file_versions

_MAX_JOBS = 256
_DEFAULT_JOBS_PER_GPU = 4
_IDLE_WORKER_BYTES = 1 << 30  # an upper bound for the imports
_MEMORY_PROBE_ITERATIONS = 3
_MAX_RETRIES, _RETRY_LR_FACTOR = 2, 0.2

_Job = tuple[RunPlan, RuntimeState]


class _Report(NamedTuple):
    """A worker's message. ``progress`` is None at the end of its run, and ``runs_per_gpu`` is None without a GPU."""

    progress: Progress | None
    peak_memory: int
    runs_per_gpu: int | None


def get_default_job_count(device: torch.device, gpu_count: int, thread_count: int) -> int:
    """Return the default number of concurrent runs. Each needs a thread, and no GPU is left idle.

    Args:
        device: The training device.
        gpu_count: The number of GPUs that the runs are distributed over.
        thread_count: The number of PyTorch threads.
    """
    if device.type == "cuda":
        return max(gpu_count, min(_DEFAULT_JOBS_PER_GPU * gpu_count, thread_count))
    return thread_count if device.type == "cpu" else 1


def train_runs(
    runs: Sequence[PendingRun], planned_count: int, jobs: int | None, device_name: str | None, launcher: str
) -> None:
    """Train runs, in this process or in workers.

    Args:
        runs: The runs that are not finished.
        planned_count: The number of runs including the finished ones. It sets each run's thread count, and so its
            rounding, so that a resumed training gives the weights of an uninterrupted one.
        jobs: The maximum number of concurrent runs. None means four for each GPU, but one for each thread at most.
        device_name: The value of ``--device``. With 'cuda', the runs are distributed over all GPUs.
        launcher: MMEngine's launcher.
    """
    if not runs:
        return
    total_threads, device = torch.get_num_threads(), choose_device(device_name)
    gpu_count = torch.cuda.device_count() if device == torch.device("cuda") else 0
    if launcher != "none":
        if jobs not in (None, 1):
            raise InputError(f"Under a launcher, all processes train one run at a time. Remove --jobs {jobs}.")
        jobs = 1
    jobs = get_default_job_count(device, gpu_count or 1, total_threads) if jobs is None else jobs
    limits.validate_integer_range("--jobs", jobs, 1, _MAX_JOBS)
    thread_count = max(1, total_threads // min(jobs, planned_count))
    worker_count = min(jobs, len(runs), MAX_PROCESSES, get_available_memory() // _IDLE_WORKER_BYTES)
    if is_main_process(launcher):
        log_device(device)
    queue = [(run.plan, RuntimeState(device_name, launcher, run.resume_path, run.replaced_files)) for run in runs]
    with closing(ProgressDisplay(len(runs))) as display:
        if worker_count > 1:
            _train_in_workers(queue, worker_count, thread_count, gpu_count, display)
            return
        torch.set_num_threads(thread_count)
        try:
            for plan, runtime in queue:
                _train_run(plan, runtime, display.update)
        finally:
            torch.set_num_threads(total_threads)


def _train_run(plan: RunPlan, runtime: RuntimeState, report_progress: Callable[[Progress], None]) -> None:
    """Train a run. While its network learns nothing, start it again with a lower learning rate."""
    cfg = plan.get_config()
    for _ in range(_MAX_RETRIES if "lr" in cfg.optim_wrapper.get("optimizer", {}) else 0):
        with suppress(NotLearnedError):
            return _train_once(cfg, replace(runtime, can_retry=True), report_progress)
        cfg.optim_wrapper.optimizer.lr *= _RETRY_LR_FACTOR
        message = f"the network learned nothing, so it starts again with lr={cfg.optim_wrapper.optimizer.lr:.2g}"
        if is_main_process(runtime.launcher):
            report_progress(Progress(plan.directory.name, 0, 1, "", message))
        runtime = replace(runtime, resume_path=None, replaced_files=list_file_versions([plan.directory]))
    _train_once(cfg, runtime, report_progress)


def _train_once(cfg: Config, runtime: RuntimeState, report_progress: Callable[[Progress], None]) -> None:
    runner = SkeletonRunner.from_resolved_config(cfg, runtime)
    next(hook for hook in runner.hooks if isinstance(hook, ProgressHook)).report_progress = report_progress
    with close_log_on_exit(runner.logger):
        runner.train()


def _train_in_workers(
    queue: Sequence[_Job], worker_count: int, thread_count: int, gpu_count: int, display: ProgressDisplay
) -> None:
    with ExitStack() as stack:
        idle_workers = deque(
            _start_worker(index % gpu_count if gpu_count else None, thread_count, stack)
            for index in range(worker_count)
        )
        queued_jobs = deque(queue)
        running_plans: dict[Connection, RunPlan] = {}
        capacity = None  # the number of runs that fit in memory, once it is measured
        while queued_jobs or running_plans:
            while queued_jobs and idle_workers and len(running_plans) < (capacity or 1):
                worker, (plan, runtime) = idle_workers.popleft(), queued_jobs.popleft()
                running_plans[worker] = plan
                worker.send((plan, runtime))
            for worker in running_plans.keys() & wait(list(running_plans)):
                progress, peak_memory, runs_per_gpu = _receive_report(worker, running_plans[worker])
                if capacity is None and (progress is None or progress.completed_iters >= _MEMORY_PROBE_ITERATIONS):
                    capacity = 1 + get_available_memory() // peak_memory
                    if runs_per_gpu is not None:
                        capacity = min(capacity, runs_per_gpu * (gpu_count or 1))
                    if capacity < worker_count:
                        display.print_line(f"The available memory limits the concurrent runs to {capacity}.")
                if progress is None:
                    del running_plans[worker]
                    idle_workers.appendleft(worker)  # the next run takes the memory that was freed, on its GPU
                else:
                    display.update(progress)


def _start_worker(gpu_index: int | None, thread_count: int, stack: ExitStack) -> Any:
    """Return the connection to a new worker. Closing ``stack`` kills it, which is safe since its writes are atomic."""
    context = multiprocessing.get_context("spawn")  # a fork would inherit neither OpenMP's threads nor CUDA
    parent_end, worker_end = context.Pipe()
    is_verbose = logger.isEnabledFor(logging.INFO)
    process = context.Process(target=_run_worker, args=(worker_end, gpu_index, thread_count, is_verbose))
    process.start()
    worker_end.close()
    stack.callback(process.join)
    stack.callback(process.kill)
    return parent_end


def _receive_report(worker: Connection, plan: RunPlan) -> _Report:
    """Return a worker's next report, or raise its exception."""
    try:
        message = worker.recv()
    except (EOFError, ConnectionError):
        raise InputError(
            f"The worker process for {plan.directory} exited unexpectedly. If it ran out of memory, add --resume "
            "--jobs 1."
        ) from None
    if isinstance(message, Exception):
        raise message
    return message


def _run_worker(parent: Connection, gpu_index: int | None, thread_count: int, is_verbose: bool) -> None:
    exit_with_parent()
    reset_start_method()
    torch.set_num_threads(thread_count)
    if gpu_index is not None:
        torch.cuda.set_device(gpu_index)
    with log_to_stderr() if is_verbose else nullcontext():
        _serve_jobs(parent)


def _serve_jobs(parent: Connection) -> None:
    def send_report(progress: Progress | None) -> None:
        uses_gpu = torch.cuda.is_initialized() and torch.cuda.max_memory_reserved() > 0
        parent.send(_Report(progress, get_peak_memory(), estimate_runs_per_gpu() if uses_gpu else None))

    while True:
        plan, runtime = parent.recv()
        try:
            import_modules_from_strings(**plan.get_config().custom_imports)
            _train_run(plan, runtime, send_report)
        except (InputError, OSError) as error:  # any other exception is a bug, whose traceback this process prints
            parent.send(error)
        else:
            sys.stdout.flush()
            send_report(None)
