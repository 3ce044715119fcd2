"""Which form a user's file takes."""

from dmcmc_cli.errors import InputError, WrongCommand
from dmcmc_cli.inference.model import Model
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.models.user.compiled import CompiledPython
from dmcmc_cli.models.user.functions import Functions
from dmcmc_cli.models.user.mixed import MixedPython
from dmcmc_cli.models.user.plain import PlainPython
from dmcmc_cli.models.user.settings import PythonSettings
from dmcmc_cli.models.user.user_file import UserFile


def user_model(settings: PythonSettings, neighborhood: NeighborhoodSettings) -> Model:
    file = UserFile(settings.file, settings.params)
    if file.has("log_joint") and not file.has("log_target"):
        raise WrongCommand(f"{file.name}: it defines log_joint, and no log_target. Use `dmcmc vi`.")
    functions = Functions(file)
    if neighborhood.kind != "custom":
        form = MixedPython if functions.theta_names else CompiledPython
        return form(functions, settings.low, settings.high, neighborhood)
    if functions.theta_names:
        raise InputError(
            f"{file.name}: `continuous` needs a built-in `neighborhood` in the config, such as "
            "step or flip. Name one."
        )
    if not file.has("neighbors") and not file.has("proposal"):
        raise InputError(
            f"{file.name}: it defines neither neighbors(x) nor proposal(x). Add one, or "
            "name a built-in `neighborhood` in the config, such as step or flip."
        )
    return PlainPython(file)
