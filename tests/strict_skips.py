"""A pytest plugin: with ``--strict-skips``, a test fails if it is skipped for any reason but missing hardware."""

import pytest

HARDWARE_REASONS = ("needs a CUDA device", "needs a machine without CUDA", "lacks AVX2", "older x86 processors")


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail tests that are skipped unexpectedly")


def fail_unexpected_skip(report, config):
    if config.getoption("--strict-skips") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not any(expected in reason for expected in HARDWARE_REASONS):
            report.outcome, report.longrepr = "failed", f"Unexpected skip. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_unexpected_skip((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return fail_unexpected_skip((yield), collector.config)
