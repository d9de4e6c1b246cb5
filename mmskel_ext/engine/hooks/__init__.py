"""Runner hooks for checkpointing, seeding and progress reporting."""
