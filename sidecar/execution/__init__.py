"""Running inputs on a build."""
