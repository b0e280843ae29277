"""The loops of the Fourier networks.

Their matrices are narrow and their activations are large, so torch spends half its time moving activations through
memory and preparing products. These loops take a few grid points through a whole run of operations while they are
in cache.
"""
