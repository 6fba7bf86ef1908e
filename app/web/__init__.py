"""The page, metrics, health check and HTTP streams of running cameras."""
