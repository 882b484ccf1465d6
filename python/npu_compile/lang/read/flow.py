"""Control flow in a function's syntax: its jumps, and the names that are read before assigned."""

import ast
from collections.abc import Iterable, Sequence
from copy import copy

RESULT = "<result>"  # A `return` assigns this name.


def without_jumps(body: Sequence[ast.stmt], jump: type[ast.stmt]) -> list[ast.stmt]:
    """Moves what follows an `if` with a `return`, or with a `continue`, into its branches."""
    found: list[ast.stmt] = []
    for number, node in enumerate(body):
        if isinstance(node, jump):
            if isinstance(node, ast.Return) and node.value:
                result = ast.copy_location(ast.Name(RESULT, ast.Store()), node)
                found.append(ast.copy_location(ast.Assign([result], node.value), node))
            break
        if isinstance(node, ast.If) and _jumps([node], jump):
            node, rest = copy(node), body[number + 1 :]
            node.body = without_jumps([*node.body, *rest], jump)
            node.orelse = without_jumps([*node.orelse, *rest], jump)
            return [*found, node]
        found.append(node)
    return found


def _jumps(body: Sequence[ast.stmt], jump: type[ast.stmt]) -> bool:
    return any(
        _jumps([*node.body, *node.orelse], jump) if isinstance(node, ast.If) else type(node) is jump
        for node in body
    )


def names_in(nodes: Iterable[ast.AST], use: type[ast.expr_context]) -> set[str]:
    found = (name for node in nodes for name in ast.walk(node) if isinstance(name, ast.Name))
    return {name.id for name in found if isinstance(name.ctx, use)}


def live_before(body: Sequence[ast.stmt], live: set[str]) -> set[str]:
    """The names whose values may be read from here on, if `live` are those after the body."""
    for node in reversed(body):
        if isinstance(node, ast.If):
            branches = live_before(node.body, live) | live_before(node.orelse, live)
            live = branches | names_in([node.test], ast.Load)
        elif isinstance(node, ast.For):
            live = live_in_loop(node, live) | names_in([node.iter], ast.Load)
        elif isinstance(node, ast.Assign):
            live = live - names_in(node.targets, ast.Store) | names_in([node], ast.Load)
        else:
            live = live | names_in([node], ast.Load) | names_in([node], ast.Store)
    return live


def live_in_loop(loop: ast.For, live: set[str]) -> set[str]:
    """The names whose values may be read after a step of the loop."""
    body = without_jumps(loop.body, ast.Continue)
    return live | live_before(body, set()) - names_in([loop.target], ast.Store)
