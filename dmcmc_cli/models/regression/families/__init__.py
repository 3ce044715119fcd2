"""A module for each likelihood. A new one is a `Family`, its settings, and a line in `KINDS`."""
