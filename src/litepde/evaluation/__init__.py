"""Metrics, baselines, protocols and scores."""
