"""Inference with a trained model: on clips, on long recordings and on live streams."""

from mmskel.inference.live import LivePrediction, LiveRecognizer, LiveTracks
from mmskel.inference.model import Model, Prediction, load_model

__all__ = ["LivePrediction", "LiveRecognizer", "LiveTracks", "Model", "Prediction", "load_model"]
