"""What compiled code is written with: structs, kernels, random numbers and vector mathematics."""

from dmcmc_cli.compiled.kernels import kernel
from dmcmc_cli.compiled.structs import Record, Struct, as_written, inline, outline

__all__ = ["Record", "Struct", "as_written", "inline", "kernel", "outline"]
