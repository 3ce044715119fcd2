"""Compile an entry point, and all that it calls, as one program.

numba optimises each function and emits its machine code, then does both again inside every caller,
and again for each variation in the caller's flags. For code made of many small functions that
takes several times longer than it need. Here a callee is a *fragment*: it is translated to LLVM IR
once for each set of argument types, and optimised only as part of its program.

This reaches into numba's compiler, which is why numba's version has an upper bound. Against the
same code under `njit(forceinline=True)`, with numba 0.68, it compiles linear selection in 5.8 s for
17.5, and the lattice scan in 1.7 s for 2.9. The machine code is about as fast
either way.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite.binding import Linkage
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global
from numba.extending import lower_builtin

from dmcmc_cli.compiled.structs import declarations

# Fast-math without `nnan` and `ninf`: an impossible state has a log density of -inf.
OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "nsz", "reassoc"},
    "no_cfunc_wrapper": True,
}
# Left to itself, LLVM keeps to 256 bits even where there are wider registers.
_WIDE = {'"prefer-vector-width"="512"', '"min-legal-vector-width"="512"'}
_INLINED, _OUTLINED = {"alwaysinline"}, {"noinline", *_WIDE}
# Passes for features that our code does not use.
_NEEDLESS = {
    "WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables",
    "FindLiterallyCalls", "LiteralUnroll", "LiteralPropagationSubPipelinePass", "InlineOverloads",
    "NopythonRewrites", "NoPythonSupportedFeatureValidation", "DumpParforDiagnostics",
}  # fmt: skip
_attributes: dict[Callable[..., Any], set[str]] = {}


class _Library(JITCodeLibrary):
    # A struct's fields are constant only once the entry point's wrapper has set them.
    attributes = _OUTLINED

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.blocks and function.linkage in ("", "external"):
                set.update(function.attributes, self.attributes)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _Fragment(_Library):
    def finalize(self) -> None:
        self._finalized = True


class _Program(_Library):
    def finalize(self) -> None:
        for library in self._linking_libraries:  # It grows as the loop runs.
            if isinstance(library, _Fragment):
                callees = dict.fromkeys(library._linking_libraries)
                self._linking_libraries += [c for c in callees if c not in self._linking_libraries]
        super().finalize()

    def add_linking_library(self, library: Any) -> None:
        if library not in self._linking_libraries:
            super().add_linking_library(library)

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _FragmentCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes[:] = [p for p in pipeline.passes if p[0].__name__ not in _NEEDLESS]
        return [pipeline]


class ProgramCompiler(compiler.Compiler):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.state.library = _Program(self.state.targetctx.codegen(), "program")
        self.state.library.enable_object_caching()


@cache
def _fragment(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    flags, target = compiler.Flags(), cpu_target.target_context
    own = {"fastmath": {"contract"}} if hasattr(function, "as_written") else {}
    cpu_target.options.parse_as_flags(flags, OPTIONS | {"nopython": True} | own)
    flags.no_compile = flags.no_cpython_wrapper = True
    library = _Fragment(target.codegen(), function.__qualname__)
    library.attributes = _attributes[function]
    contexts = cpu_target.typing_context, target
    given: Any = function, argument_types, None, flags, {}, library, _FragmentCompiler
    return compiler.compile_extra(*contexts, *given)


@cache
def call_template(function: Callable[..., Any], owner: Any = None) -> Any:
    """How numba types a call to `function`, which may be a method of the struct type `owner`."""

    class Call(AbstractTemplate):
        key = function

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            own, args = () if owner is None else (owner,), tuple(map(types.unliteral, args))
            return Signature(_fragment(function, own + args).signature.return_type, args, owner)

    return Call


def declare_all() -> None:
    while declarations:
        _declare(*declarations.pop(0))


def _declare(function: Callable[..., Any], body: Callable[..., Any], is_outlined: bool) -> None:
    _attributes[body] = _OUTLINED if is_outlined else _INLINED
    infer_global(function, types.Function(call_template(body)))

    @lower_builtin(body, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fragment = _fragment(body, tuple(signature.args))
        context.add_linking_libs([fragment.library])
        return context.call_internal(builder, fragment.fndesc, signature, args)
