"""One module for each raw dataset: its files, classes and splits."""
