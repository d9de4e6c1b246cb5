import csv
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import make_clip, write_edited_pickle

from mmskel.data.clip import Clip, Recording
from mmskel.data.intervals import Interval, ScoredInterval
from mmskel.data.timebase import Timebase
from mmskel.inference.model import load_model
from mmskel.io.annotations.storage import load_annotations
from mmskel.layouts import Layout
from mmskel.visualization.stick_figure import LEFT, RIGHT
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.report import write_report
from mmskel_ext.apis.test import evaluate
from mmskel_ext.datasets.synthetic import LAYOUT
from mmskel_ext.evaluation.sample_results import ConfusionMatrix, build_clip_results
from mmskel_ext.tasks.metrics import EventResult
from mmskel_ext.tasks.metrics.averaging import average_folds
from mmskel_ext.tasks.metrics.base import Coverage
from mmskel_ext.tasks.metrics.events import RecordingResult, compute_event_metrics
from mmskel_ext.visualization.page import ClassificationPage

CLASS_NAMES = [
    "<b>wave</b> & \"bow\" 'x'",
    "=SUM(A1)",
    "挥手",
    "नमस्ते",
    "</script><!--",
    "{{ 7 * 7 }}",
    "$c^$",
    "a,b\nc",
]


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def get_attribute_values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def report_directory(tacnn_dir, ann_file, tmp_path_factory):
    """A cross-validation report with special characters in names: two errors, an empty clip, and the rest correct."""
    result = evaluate(configure("tacnn", ann_file, tacnn_dir), [tacnn_dir / "joint"])
    labels, predictions = [0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 7], [0, 1, 0, 1, 4, 3, 4, 5, 6, 7, 7]
    clips = [
        Clip(f"{CLASS_NAMES[label]}/{index}.npy", make_clip(seed=index), label=label)
        for index, label in enumerate(labels)
    ]
    clips[-1].keypoint[:] = 0
    scores = np.eye(8)[predictions] * 0.6 + 0.05
    scores[4] = [0.1, 0.1, 0.01, 0.1, 0.39, 0.1, 0.1, 0.1]
    folds = {"coverage": Coverage(["a", "b"], [], True), "fused": average_folds(dict.fromkeys("ab", result.fused))}
    result = replace(
        result, clips=clips, scores=scores, uncertainty_codes=np.zeros(len(clips), int), classes=CLASS_NAMES, **folds
    )
    return write_report(result, tmp_path_factory.mktemp("report")).parent


def test_tables_count_each_class_and_list_each_clip(report_directory):
    assert read_rows(report_directory / "per_class.csv")[1:4] == [
        ["挥手", "1", "0", "0.0", "</script><!--"],
        ["a,b\nc", "2", "1", "0.5", ""],
        [CLASS_NAMES[0], "3", "2", "0.6667", "'=SUM(A1)"],
    ]
    headers, *table = read_rows(report_directory / "clips.csv")
    columns = dict(zip(headers, zip(*table, strict=True), strict=True))
    assert columns["file"][3] == "'=SUM(A1)/3.npy" and columns["predicted"][-2:] == ("a,b\nc", "")
    assert "".join(columns["correct"]) == "10110111110"
    assert [columns["suspect_rank"][index] for index in (4, 1, -1)] == ["1", "2", ""]
    assert (report_directory / "confusion.png").is_file() and (report_directory / "per_class.png").is_file()


def test_names_are_escaped_and_nothing_is_fetched(report_directory):
    page = ParsedPage(report_directory / "report.html")
    assert {*CLASS_NAMES, "挥手/4.npy"} <= set(page.texts) and "wave" not in page.texts
    assert [tag for tag, _ in page.tags].count("script") == 2
    assert not page.get_attribute_values("src") and all(
        link[0] == "#" or link == "clips.csv" for link in page.get_attribute_values("href")
    )


def test_uncertainty_columns_match_predict(tacnn_dir, ann_file, mmskel, tmp_path):
    def hide_joints(data):
        data["annotations"][-1]["keypoint"][:, :, 2:] = 0

    changed, run = write_edited_pickle(ann_file, "changed.pkl", hide_joints), tacnn_dir / "joint"
    mmskel("test", "tacnn", run, "--ann-file", changed, "--show-dir", "shown")
    predictions = load_model(run).predict_many(load_annotations(changed).clips[-16:])
    actual = [row[-2:] for row in read_rows(tmp_path / "shown/clips.csv")[1:]]
    assert actual == [[str(int(prediction.uncertain)), prediction.reason or ""] for prediction in predictions]
    assert actual[-1] == ["1", "too few joints are seen"]


def test_recordings_get_timelines_and_a_table_of_events(tmp_path):
    actions = [Interval(0, 0, 10), Interval(1, 20, 30)]
    recording = Recording("<i>take", make_clip(frames=40), timebase=Timebase(100, 2), intervals=actions)
    events = [ScoredInterval(0, 1, 10, 0.9), ScoredInterval(0, 32, 40, 0.8)]
    recording_results = [RecordingResult(recording, np.full((40, 3), 1 / 3), np.arange(41), events, [], [])]
    metrics = compute_event_metrics(recording_results, CLASS_NAMES[:2])
    result = EventResult(
        members={"joint": metrics},
        fused=metrics,
        weights={},
        classes=CLASS_NAMES[:2],
        layout=LAYOUT,
        recordings=recording_results,
        coverage=Coverage([], [], None),
    )
    page = ParsedPage(write_report(result, tmp_path))
    assert page.get_attribute_values("title")[1:3] == [
        "=SUM(A1): frames 140 to 160",
        f"{CLASS_NAMES[0]}: frames 102 to 120",
    ]
    assert len(page.get_attribute_values("data-points")) == 2 and "<i>take" in page.texts
    assert [row[1:4] + row[6:10] for row in read_rows(tmp_path / "events.csv")[1:]] == [
        [CLASS_NAMES[0], CLASS_NAMES[0], "1", "100", "120", "102", "120"],
        ["'=SUM(A1)", "", "0", "140", "160", "", ""],
        ["", CLASS_NAMES[0], "0", "", "", "164", "180"],
    ]


def test_page_size_is_bounded_with_many_classes_and_joints(tmp_path):
    rng, layout = np.random.default_rng(0), Layout("large", tuple(map(str, range(1000))), ())
    keypoint = rng.normal(size=(2, 25, 1000, 2)).astype(np.float32)
    clips = [Clip(f"{index}" * 100, keypoint, label=index % 120) for index in range(20_000)]
    outcomes, classes = (
        build_clip_results(clips, rng.random((len(clips), 120))),
        [f"{index}" * 100 for index in range(120)],
    )
    metrics, coverage = dict.fromkeys(["top1", "top5", "mean_class"], 0.5), Coverage([], [], True)
    ClassificationPage(outcomes, ConfusionMatrix(outcomes), classes, layout, outcomes, [], metrics, coverage, "").write(
        tmp_path / "p"
    )
    assert (tmp_path / "p").stat().st_size < 10e6


@pytest.fixture
def browser_page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic"]  # Playwright itself turns off updates and background networking
        yield driver.chromium.launch(executable_path=chromium, args=flags).new_page(offline=True)


@pytest.mark.slow
def test_page_works_in_a_browser(report_directory, browser_page):
    errors, requests = [], []
    browser_page.on("console", lambda message: errors.append(message.text))
    browser_page.on("pageerror", lambda error: errors.append(error))
    browser_page.on("request", lambda request: requests.append(request.url))
    browser_page.goto((report_directory / "report.html").as_uri())

    classes = browser_page.locator("#classes tbody th")
    assert sorted(classes.all_text_contents()) == sorted(CLASS_NAMES) and classes.first.text_content() == "挥手"
    for _ in range(2):
        browser_page.get_by_role("button", name="Clips").click()
    assert classes.all_text_contents()[:2] == [CLASS_NAMES[0], CLASS_NAMES[7]]

    cell = browser_page.locator("#matrix tbody tr").first.locator("td").nth(1)
    cell.hover()
    assert cell.get_attribute("title") == f"Label: {CLASS_NAMES[0]}\nModel: =SUM(A1)\nCount: 1"

    canvas = browser_page.locator("#mistakes canvas").first
    canvas.scroll_into_view_if_needed()
    first_image = canvas.evaluate("canvas => canvas.toDataURL()")
    browser_page.wait_for_function(
        "([canvas, old]) => canvas.toDataURL() !== old", arg=[canvas.element_handle(), first_image]
    )
    pixels = canvas.evaluate("canvas => canvas.getContext('2d').getImageData(0, 0, 400, 400).data.join()")
    colors = np.array(pixels.split(","), np.uint8).reshape(-1, 4)
    assert all((colors == [*bytes.fromhex(side[1:]), 255]).all(1).sum() > 100 for side in (LEFT, RIGHT))
    assert not errors and requests == [(report_directory / "report.html").as_uri()]
