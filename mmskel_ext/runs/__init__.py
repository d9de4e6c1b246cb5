"""Run plans, their validation against a work directory, resuming, and parallel execution."""
