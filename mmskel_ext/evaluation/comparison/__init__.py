"""Comparing work directories: their outcomes on the same test items, the significance test and training curves."""
