"""Pictures made from scores and arrays."""
