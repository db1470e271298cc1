"""Runs inputs on a build. Inputs go in, and raw outcomes come out."""
