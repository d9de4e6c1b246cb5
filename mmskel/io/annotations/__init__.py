"""Loading, validation and saving of annotation files."""
