"""Training, validation and development splits of user data."""
