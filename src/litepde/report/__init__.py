"""The report page, animations and pictures, made from scores and arrays."""
