"""The directed worker: steers inputs to the places where a sanitizer can fire, as ParmeSan does."""
