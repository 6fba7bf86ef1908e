"""PyTorch networks to files that other runtimes load."""
