"""Checks every float operation on the exported RTL against the host, and prints the counts.

Every format is given each triple of special values, then directed and random operands. A unary
operation on a 16-bit type is given every value.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from float_checks.check import BATCH, check_rtl, families
from npu_compile.kernel.formats import FORMATS


def main() -> int:
    parser = argparse.ArgumentParser("scripts/check-floats", description=__doc__)
    parser.add_argument("formats", nargs="*", metavar="FORMAT", help="f16, bf16, f32, f64 (all)")
    parser.add_argument("--millions", type=float, default=1, help="of cases for each operation (1)")
    options = parser.parse_args()
    if unknown := set(options.formats) - FORMATS.keys():
        parser.error(f"there is no format {min(unknown)}")
    batches = max(2, -int(-options.millions * 1e6 // BATCH))
    totals = Counter[str]()
    print(f"{'format':8}{'family':12}{'operations':>11}{'results':>14}{'faults':>8}")
    for form in (FORMATS[name] for name in options.formats or FORMATS):
        for family, groups in families(form).items():
            with tempfile.TemporaryDirectory() as folder:
                tally = check_rtl(form, groups, range(batches), Path(folder))
            results, faults = tally.compared.total(), len(tally.faults)
            row = f"{form.name:8}{family:12}{len(tally.compared):11}{results:14,}{faults:8}"
            print(row, *tally.faults[:10], sep="\n", flush=True)
            totals.update(results=results, faults=faults)
    print(f"{'all':31}{totals['results']:14,}{totals['faults']:8}")
    return int(bool(totals["faults"]))


sys.exit(main())
