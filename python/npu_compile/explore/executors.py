"""Where tasks run: on this machine's cores, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

from npu_compile.support import progress
from npu_compile.support.errors import CompileError
from npu_compile.support.extras import missing_extra
from npu_compile.toolchain.workers import Workers, call_apart

Submit = Callable[[Callable[[], Any]], Future[Any]]
CONNECT_SECONDS = 10


@contextmanager
def local(jobs: int) -> Iterator[Submit]:
    # The workers end first, which releases the threads that wait for them.
    with ThreadPoolExecutor(jobs) as threads, Workers() as workers:
        yield lambda task: threads.submit(workers.call, task)


@contextmanager
def cluster(address: str) -> Iterator[Submit]:
    """Each task gets a process of its own, so a Dask worker may have any number of threads."""
    if not find_spec("distributed"):
        raise missing_extra("--dask", "dask")
    from distributed import Client

    try:
        with progress.step("connecting to the cluster"):
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise CompileError(
            f"cannot reach a Dask scheduler at '{address}': {error}",
            remedy="give the address that `dask scheduler` prints, as in tcp://HOST:8786",
        ) from None
    with client:
        if not client.nthreads():
            progress.note("the cluster has no workers yet; waiting for one")
        executor = client.get_executor(pure=False)
        try:
            yield partial(executor.submit, call_apart)
        finally:
            executor.shutdown(wait=False)
