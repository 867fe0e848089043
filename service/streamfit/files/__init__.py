"""One streaming reader for every file format. `dataset.Dataset` is the place to start."""
