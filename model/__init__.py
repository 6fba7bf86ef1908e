"""Networks, their weights, the snow simulator, training and metrics."""
