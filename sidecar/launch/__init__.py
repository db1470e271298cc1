"""The fuzzer's command line, its tap, and how it calls the target."""
