"""The physics: equations, parameters and random initial states."""
