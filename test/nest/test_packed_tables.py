"""A list with more entries than a general NPU's table has words shares those words."""

import numpy as np
import pytest
from torch_mlir import ir

from helpers.linalg_text import Function
from npu_compile.dialects.base import walk
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.lookups import entries_of, lookups_in
from npu_compile.nest.lookups import with_lookups
from npu_compile.nest.read import read_nest


@pytest.mark.parametrize(("count", "dtype"), [(513, "i2"), (257, "i2"), (1025, "i1"), (700, "i1")])
def test_every_entry_is_found_in_256_words(mlir, count, dtype):
    entries = np.random.default_rng(0).integers(-(2**15), 2**15, count).astype(dtype)
    f = Function()
    table = f.table(entries)
    body = "%n = arith.index_cast %a : T to index;"
    body += f"%y0 = tensor.extract {table.name}[%n] : {table.type}"
    module = ir.Module.parse(f.returning(f.map([f.argument((8,), "i32")], body, table.element)))
    kernel = with_lookups(read_nest(walk(module, "linalg.generic")[0]).simplified(), {}).kernel
    assert [len(entries_of(each)) for each in lookups_in(kernel)] == [256]
    (found,) = evaluate(kernel, [np.arange(count, dtype=np.uint32)])
    np.testing.assert_array_equal(found.view(dtype), entries)
