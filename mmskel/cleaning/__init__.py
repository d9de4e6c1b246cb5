"""Removal of tracking errors: the cleaning pipeline, its rules, and their thresholds from the training data."""
