"""Testing: score sources, fusion, data leakage checks, score dumps and per-sample results."""
