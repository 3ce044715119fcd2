from typing import TYPE_CHECKING, Any, ClassVar

from dmcmc_cli.errors import InputError
from dmcmc_cli.mcmc.settings import NeighborhoodSettings
from dmcmc_cli.schema import File, Loose, Numbers
from dmcmc_cli.targets.python.user_file import UserFile
from dmcmc_cli.targets.settings import TargetSettings

if TYPE_CHECKING:
    from dmcmc_cli.mcmc.target import Target
    from dmcmc_cli.variational.posterior import Posterior


class PythonSettings(TargetSettings):
    neighborhoods: ClassVar = ("custom", "step", "flip", "flip_swap", "category", "swap")

    file: File
    params: dict[str, Loose] = {}  # noqa: RUF012
    low: Numbers = None
    high: Numbers = None

    def commands(self) -> tuple[str, ...]:
        file = UserFile(self.file, self.params)
        if not file.has("log_joint"):
            return ("sample",)
        return ("sample", "vi") if file.has("log_target") else ("vi",)

    def build(self, neighborhood: NeighborhoodSettings) -> "Target":
        file = UserFile(self.file, self.params)
        if neighborhood.kind != "custom":
            from dmcmc_cli.targets.python.compiled import CompiledPython

            return CompiledPython(file, self.low, self.high, neighborhood)
        if not file.has("neighbors") and not file.has("proposal"):
            raise InputError(
                f"{self.file.name}: it defines neither neighbors(x) nor proposal(x). Add one, or "
                "name a built-in `neighborhood` in the config, such as step or flip."
            )
        from dmcmc_cli.targets.python.plain import PlainPython

        return PlainPython(file)

    def posterior(self, rows: Any = None) -> "Posterior":
        from dmcmc_cli.targets.python.continuous import UserPosterior

        return UserPosterior(UserFile(self.file, self.params))
