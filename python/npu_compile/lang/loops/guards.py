"""What a condition says about the loops' steps."""

from dataclasses import dataclass

from npu_compile.lang.loops.affine import Affine, is_empty
from npu_compile.lang.loops.expressions import Constant, Expr, Select, Test

MOST_CASES = 32


@dataclass(frozen=True)
class Cases:
    """A union of domains. It has every step at which some conditions hold."""

    domains: tuple[tuple[Affine, ...], ...] = ((),)
    exact: bool = True  # It has no other steps.

    @property
    def hull(self) -> tuple[Affine, ...]:
        """One domain around all of them."""
        first, *others = self.domains
        return tuple(row for row in first if all(row in other for other in others))

    def where(self, condition: Expr, holds: bool = True) -> "Cases":
        if not self.domains:
            return self
        if isinstance(condition, Constant):
            return self if bool(condition.value) == holds else Cases(())
        if isinstance(condition, Test):
            row = condition.value if holds else condition.value.negated
            narrowed = (_with_row(domain, row) for domain in self.domains)
            return Cases(tuple(each for each in narrowed if not is_empty(each)), self.exact)
        if isinstance(condition, Select):
            test, yes, no = condition.operands
            a, b = self.where(test).where(yes, holds), self.where(test, False).where(no, holds)
            if len(domains := tuple(dict.fromkeys(a.domains + b.domains))) <= MOST_CASES:
                return Cases(domains, a.exact and b.exact)
        return Cases(self.domains, exact=False)


def _with_row(domain: tuple[Affine, ...], row: Affine) -> tuple[Affine, ...]:
    return domain if is_empty([*domain, row.negated]) else (*domain, row)
