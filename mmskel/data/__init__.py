"""Core data types: clips, timebases, intervals, annotations, fingerprints and the model metadata schema."""
