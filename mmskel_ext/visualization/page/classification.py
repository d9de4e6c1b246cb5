"""The report page of a test on clips."""

from mmskel.data.clip import Clip
from mmskel.tasks import ClassificationTask
from mmskel_ext.visualization.page.page import ReportPage


class ClassificationPage(ReportPage):
    """A report with one sample result for each clip."""

    task = ClassificationTask
    no_label_name = "(nobody)"

    def _get_inputs(self) -> list[Clip]:
        return [sample.clip for sample in self.sample_results]
