"""Help with building: the target, and afl-fuzz itself."""
