from typing import ClassVar

from pydantic import Field

from dmcmc_cli.models.settings import TargetSettings
from dmcmc_cli.schema import File, Numbers, Param


class PythonSettings(TargetSettings):
    neighborhoods: ClassVar = ("custom", "step", "flip", "flip_swap", "category", "swap")

    file: File
    params: dict[str, Param] = Field(default_factory=dict)
    low: Numbers = None
    high: Numbers = None
