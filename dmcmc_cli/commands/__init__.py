"""The commands as functions: a config in, a result out."""
