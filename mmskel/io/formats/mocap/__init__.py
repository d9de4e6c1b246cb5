"""The files of motion capture systems and depth cameras."""
