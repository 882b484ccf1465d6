"""A kernel: a Python function with its source, which can be called or compiled."""

import ast
import builtins
import functools
import inspect
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from npu_compile.lang.functions import BUILTINS, declared
from npu_compile.lang.plain import Array, typed, untyped
from npu_compile.lang.types import ArrayType, Scalar
from npu_compile.support.errors import CompileError, Location

if TYPE_CHECKING:
    from torch_mlir import ir

_DECLARED = "<declared>"
_RUNNING = ContextVar("a kernel is running", default=False)


class Kernel:
    def __init__(self, function: Callable[..., Any], around: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.function, self.name = function, function.__name__
        self.file = function.__code__.co_filename
        self.location = Location(self.file, function.__code__.co_firstlineno, 1)
        self.signature = inspect.signature(function)
        self._around = dict(around)  # Annotations that are kept as text may need these.
        self.tree = self._parsed()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Runs it as Python, on NumPy's arrays. Those that it writes are changed in place."""
        given = self.signature.bind(*arguments, **keywords)
        given.apply_defaults()
        values = {name: self._taken(name, value) for name, value in given.arguments.items()}
        given.arguments.update(values)
        names = self.names()
        scope = {name: typed(names[name]) for name in self._mentioned if name in names}
        exec(self._code, scope)
        is_inner, token = _RUNNING.get(), _RUNNING.set(True)
        try:
            with np.errstate(all="ignore"):
                result = scope[self.tree.name](*given.args, **given.kwargs)
        finally:
            _RUNNING.reset(token)
        if isinstance(kind := self.types.get("return"), Scalar):
            result = kind(result)
        return result if is_inner else untyped(result)

    def __repr__(self) -> str:
        return f"<kernel {self.name} at {self.location}>"

    def build_module(self) -> "ir.Module":
        from npu_compile.lang.write.function import write_module

        return write_module(self)

    def names(self) -> Mapping[str, Any]:
        """What the names mean that the function does not assign."""
        cells = {}
        for name, cell in zip(self.function.__code__.co_freevars, self.function.__closure__ or ()):
            with suppress(ValueError):  # The function around it has not assigned this one yet.
                cells[name] = cell.cell_contents
        own = {**BUILTINS, _DECLARED: declared}
        return ChainMap(cells, self._around, self.function.__globals__, own, vars(builtins))

    @functools.cached_property
    def types(self) -> dict[str, Any]:
        """The annotations, by the arguments' names and "return"."""
        try:
            return inspect.get_annotations(self.function, locals=self._around, eval_str=True)
        except Exception as failure:
            cause = failure.message if isinstance(failure, CompileError) else failure
            raise CompileError(f"an annotation fails: {cause}", self.place(self.tree)) from None

    def place(self, node: Any) -> Location:
        return Location(self.file, node.lineno, node.col_offset + 1)

    def _parsed(self) -> ast.FunctionDef:
        try:
            lines, first = inspect.getsourcelines(self.function.__code__)
            # The line before it lets an indented function keep its columns.
            indented = lines[0][0].isspace()
            tree = ast.parse("if True:\n" * indented + "".join(lines))
        except (OSError, SyntaxError):
            tree, first, indented = ast.Module([], []), 0, False
        ast.increment_lineno(tree, first - 1 - indented)
        found = next((node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)), None)
        if found is None or found.name != self.function.__code__.co_name:
            remedy = "write it with def, in a file or a notebook"
            raise CompileError(f"cannot find the source of '{self.name}'", self.location, remedy)
        found.decorator_list, found.returns = [], None
        found.args.defaults, found.args.kw_defaults = [], [None] * len(found.args.kwonlyargs)
        for argument in (node for node in ast.walk(found.args) if isinstance(node, ast.arg)):
            argument.annotation = None
        return ast.fix_missing_locations(_Declarations().visit(found))  # type: ignore[no-any-return]

    @functools.cached_property
    def _code(self) -> Any:
        return compile(ast.Module([self.tree], []), self.file, "exec")

    @functools.cached_property
    def _mentioned(self) -> set[str]:
        names = [node for node in ast.walk(self.tree) if isinstance(node, ast.Name)]
        assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        return {name.id for name in names} - assigned - set(self.signature.parameters)

    def _taken(self, name: str, value: Any) -> Any:
        kind = self.types.get(name)
        if not isinstance(kind, ArrayType):
            return kind(value) if isinstance(kind, Scalar) else typed(value)
        if not isinstance(value, Array | np.ndarray):
            value = np.array(value, kind.element.dtype)
        if isinstance(value, np.ndarray):
            fits = value.dtype == kind.element.dtype
            value = Array(value, kind.element) if fits else typed(value)
        if (given := value.type) != kind:
            message = f"'{name}' of {self.name} is {kind}, but got {given}"
            raise CompileError(message, self.place(self.tree))
        return value


class _Declarations(ast.NodeTransformer):
    """Python ignores `name: kind = value`. This converts that value, and the name's later ones."""

    def __init__(self) -> None:
        self.kinds: dict[str, ast.expr] = {}

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if isinstance(node.target, ast.Name):
            self.kinds[node.target.id] = node.annotation
        assignment = ast.Assign([node.target], node.value or ast.Constant(0))
        return self.visit_Assign(ast.copy_location(assignment, node))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if not (isinstance(node.target, ast.Name) and node.target.id in self.kinds):
            return node
        value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
        return self.visit_Assign(ast.copy_location(ast.Assign([node.target], value), node))

    def visit_Assign(self, node: ast.Assign) -> Any:
        names = [
            name.id
            for target in node.targets
            for name in ast.walk(target)
            if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)
            if name.id in self.kinds
        ]
        if names and len(node.targets) == 1 and isinstance(node.targets[0], ast.Name):
            node.value = self._converted(names[0], node.value)
            return node
        after = (
            ast.Assign([ast.Name(n, ast.Store())], self._converted(n, ast.Name(n, ast.Load())))
            for n in names
        )
        return [node, *(ast.copy_location(each, node) for each in after)]

    def _converted(self, name: str, value: ast.expr) -> ast.expr:
        return ast.Call(ast.Name(_DECLARED, ast.Load()), [self.kinds[name], value], [])


def kernel(function: Callable[..., Any]) -> Kernel:
    """Makes a kernel of a function whose arguments have types such as `f32[64, 64]` or `i32`."""
    if not inspect.isfunction(function):
        raise CompileError(f"@kernel takes a function, not a {type(function).__name__}")
    caller = inspect.stack(0)[1].frame
    made_here = function.__code__ in caller.f_code.co_consts
    is_local = made_here and caller.f_code.co_flags & inspect.CO_NEWLOCALS
    return Kernel(function, caller.f_locals if is_local else {})
