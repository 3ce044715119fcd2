"""Which of the two forms a user's file takes."""

from dmcmc_cli.errors import InputError, WrongCommand
from dmcmc_cli.inference.model import Model
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.models.user.compiled import CompiledPython
from dmcmc_cli.models.user.plain import PlainPython
from dmcmc_cli.models.user.settings import PythonSettings
from dmcmc_cli.models.user.user_file import UserFile


def user_model(settings: PythonSettings, neighborhood: NeighborhoodSettings) -> Model:
    file = UserFile(settings.file, settings.params)
    if file.has("log_joint") and not file.has("log_target"):
        raise WrongCommand(f"{file.name}: it defines log_joint, and no log_target. Use `dmcmc vi`.")
    if neighborhood.kind != "custom":
        return CompiledPython(file, settings.low, settings.high, neighborhood)
    if not file.has("neighbors") and not file.has("proposal"):
        raise InputError(
            f"{file.name}: it defines neither neighbors(x) nor proposal(x). Add one, or "
            "name a built-in `neighborhood` in the config, such as step or flip."
        )
    return PlainPython(file)
