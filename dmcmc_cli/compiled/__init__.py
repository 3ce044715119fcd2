"""What compiled code is written with: structs, entry points, random numbers and vector maths."""

from dmcmc_cli.compiled.entry_points import entry_point
from dmcmc_cli.compiled.structs import Record, Struct, as_written, inline, outline

__all__ = ["Record", "Struct", "as_written", "entry_point", "inline", "outline"]
