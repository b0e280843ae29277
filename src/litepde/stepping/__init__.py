"""The `Stepper`, how one is built, and the one rollout."""
