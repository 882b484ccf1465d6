"""Runs tasks side by side, and keeps each result, so that the same command resumes."""

from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from npu_compile.explore import evaluation
from npu_compile.explore.executors import Submit
from npu_compile.explore.points import Failure
from npu_compile.support import progress
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import cache
from npu_compile.toolchain.process import Crash

Key = TypeVar("Key")
Result = TypeVar("Result", bound=BaseModel)


class Runner:
    def __init__(self, submit: Submit) -> None:
        self._submit = submit
        self.reused = 0  # An earlier run left so many of the results.
        with progress.step("starting the workers"):
            found = _outcome(submit(evaluation.tools))
        if isinstance(found, Failure):
            raise found.as_error("a worker cannot start: ")
        self.tools: dict[str, str] = found
        evaluation.check_tools(found | {"npu-compile": evaluation.compiler()}, found)

    def run(
        self, doing: str, kind: type[Result], work: Mapping[Key, "partial[Any]"]
    ) -> Iterator[tuple[Key, Result | Failure]]:
        """Yields results as they come. Failures are not kept: their cause may be gone next time."""
        pending: dict[Future[Any], Key] = {}
        for key, task in work.items():
            if (kept := self._recall(task, kind)) is not None:
                self.reused += 1
                yield key, kept
            else:
                pending[self._submit(partial(evaluation.attempt, task, self.tools))] = key
        while pending:
            with progress.step(f"{doing}: {len(work) - len(pending)} of {len(work)} done"):
                done, _ = wait(pending, return_when=FIRST_COMPLETED)
            for future in [each for each in pending if each in done]:
                key, result = pending.pop(future), _outcome(future)
                if isinstance(result, kind):
                    self._keep(work[key], result)
                yield key, result

    def _entry(self, task: "partial[Any]") -> Path:
        key = [repr(sorted(self.tools.items())), task.func.__name__, *map(repr, task.args)]
        return cache.root() / "explore" / f"{cache.digest(key)}.json"

    def _recall(self, task: "partial[Any]", kind: type[Result]) -> Result | None:
        with suppress(OSError, ValidationError):  # A file that was cut short does not parse.
            return kind.model_validate_json(self._entry(task).read_bytes())
        return None

    def _keep(self, task: "partial[Any]", result: BaseModel) -> None:
        entry = self._entry(task)
        with cache.writing(entry):
            entry.write_text(result.model_dump_json(), "utf-8")


def _outcome(future: Future[Any]) -> Any:
    try:
        return future.result()
    except Crash as crash:
        return Failure(reason=f"its process {crash}", remedy="if memory ran out, use fewer --jobs")
    except (CompileError, OSError):
        raise
    except Exception as error:  # The scheduler is lost, or a worker cannot load the task.
        raise CompileError(
            f"the workers failed: {type(error).__name__}: {error}",
            remedy="check that they run and have npu-compile; the same command then resumes",
        ) from None
