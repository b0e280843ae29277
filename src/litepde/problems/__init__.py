"""Simulators: a few solvers, and one small file of physics per family of problems."""
