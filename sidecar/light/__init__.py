"""Light builds: ASan's instrumentation with the runtime in native/light. They are one engine."""
