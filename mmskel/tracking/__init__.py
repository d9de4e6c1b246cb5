"""Association of per-frame pose detections into person tracks."""
