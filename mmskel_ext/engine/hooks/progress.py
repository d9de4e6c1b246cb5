"""Progress reporting: a hook for each run, and one display for all runs, which may be in other processes."""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from mmaction.registry import HOOKS
from mmengine.hooks import Hook
from tqdm import tqdm

from mmskel_ext.engine.loops import get_loop_length, get_loop_position

_REPORT_INTERVAL_SECONDS = 0.2
_LINE_INTERVAL_SECONDS = 30


class Progress(NamedTuple):
    """A run's progress report.

    Attributes:
        title: The run's name.
        completed_iters: The iterations since the run started or resumed.
        total_iters: The iterations from that point to its end.
        status: The epoch and the loss, for display.
        message: A line to print instead, such as a validation result.
    """

    title: str
    completed_iters: int
    total_iters: int
    status: str
    message: str | None = None


@HOOKS.register_module()
class ProgressHook(Hook):
    """Passes a run's progress and validation results to ``report_progress``, which by default displays them.

    Args:
        title: The run's name in the display.
    """

    def __init__(self, title: str) -> None:
        self.report_progress: Callable[[Progress], None] = ProgressDisplay(run_count=1).update
        self.progress = Progress(title, 0, 0, "")
        self.last_report_time = -float("inf")

    def before_train(self, runner: Any) -> None:
        self.progress = self.progress._replace(total_iters=runner.max_iters - runner.iter)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.progress = self.progress._replace(completed_iters=self.progress.completed_iters + 1)
        is_throttled = time.monotonic() - self.last_report_time < _REPORT_INTERVAL_SECONDS
        if runner.rank != 0 or (is_throttled and self.progress.completed_iters < self.progress.total_iters):
            return
        unit, completed_count = get_loop_position(runner)
        status = f"{unit} {completed_count + 1}/{get_loop_length(runner)}"
        if losses := runner.message_hub.log_scalars.get("train/loss"):
            status += f", loss {losses.mean(runner.log_processor.window_size):.3f}"
        self.progress, self.last_report_time = self.progress._replace(status=status), time.monotonic()
        self.report_progress(self.progress)

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        if runner.rank == 0 and metrics and "acc/top1" in metrics:
            unit, completed_count = get_loop_position(runner)
            message = f"top-1 {metrics['acc/top1']:.1%} after {unit} {completed_count}"
            self.report_progress(self.progress._replace(message=message))


class ProgressDisplay:
    """A progress bar on a terminal, and otherwise a line every 30 seconds and at the end of each run.

    Args:
        run_count: The number of runs that report to it.
    """

    def __init__(self, run_count: int) -> None:
        self.run_count = run_count
        self.start_time, self.last_print_time = 0.0, -float("inf")
        self.progress_by_title: dict[str, Progress] = {}
        self.bar: tqdm | None = None

    def close(self) -> None:
        """Close the bar, and leave its last state on the terminal."""
        if self.bar is not None:
            self.bar.close()

    def print_line(self, text: str) -> None:
        """Print ``text`` above the bar."""
        tqdm.write(text, file=sys.stderr)

    def update(self, progress: Progress) -> None:
        """Display the ``progress`` of one run."""
        if progress.message:
            self.print_line(f"{progress.title}: {progress.message}")
            return
        now = time.monotonic()
        if not self.progress_by_title:
            self.start_time = now
        self.progress_by_title[progress.title] = progress
        runs = self.progress_by_title.values()
        fraction = sum(run.completed_iters / run.total_iters for run in runs) / self.run_count
        active_runs = [run for run in runs if run is progress or run.completed_iters < run.total_iters]
        status = "; ".join(f"{run.title}: {run.status}" for run in active_runs)
        elapsed = now - self.start_time
        remaining = f", {tqdm.format_interval(elapsed * (1 - fraction) / fraction)} left" if elapsed > 0 else ""
        if sys.stderr.isatty():
            if self.bar is None:
                self.bar = tqdm(total=1, bar_format="{percentage:3.0f}%|{bar:20}| {desc}", dynamic_ncols=True)
            self.bar.n = min(fraction, 1)
            self.bar.set_description_str(f"{remaining.lstrip(', ')}  {status}")
            if fraction == 1:
                self.close()
        elif now - self.last_print_time > _LINE_INTERVAL_SECONDS or progress.completed_iters == progress.total_iters:
            self.print_line(f"{fraction:.0%}{remaining}. {status}")
            self.last_print_time = now
