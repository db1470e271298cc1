"""From a source tree to its builds, and from those to the fuzzers' commands."""
