"""The test report as a self-contained HTML page. Its templates, stylesheet and script are in this directory."""

from mmskel_ext.visualization.page.classification import ClassificationPage
from mmskel_ext.visualization.page.detection import DetectionPage
from mmskel_ext.visualization.page.page import ReportPage

__all__ = ["ClassificationPage", "DetectionPage", "ReportPage"]
