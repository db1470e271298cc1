"""Where inputs come from: rings, folders, recordings and the fuzzers that fill them."""
