"""Numerical methods. Those compiled by numba are imported only by the families that run them."""
