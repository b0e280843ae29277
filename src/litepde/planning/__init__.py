"""Measuring the data and choosing a `Plan`; the papers' recipes."""
