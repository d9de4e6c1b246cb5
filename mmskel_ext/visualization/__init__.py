"""Matplotlib figures of pipelines, attention, saliency and test results, and the HTML report."""
