"""Send samples to streamfit and query its models."""
