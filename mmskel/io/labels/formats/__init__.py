"""The parsers of label tables, one for each format."""
