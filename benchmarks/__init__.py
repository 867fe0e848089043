"""Speed, memory and quality, each beside its peers in one run: `python -m benchmarks --help`."""
