"""From samples to sparse rows: entry decoding, the feature table, scaling and text. No I/O."""
