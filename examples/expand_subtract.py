"""A pass of your own: shlo-passes IN --load=examples/expand_subtract.py --expand-subtract --verify"""

from shlo_passes import Decline, Pass, Pattern, element_type, option, register


class ExpandSubtract(Pattern):
    """a - b -> a + (-b)"""

    root = "stablehlo.subtract"

    def __init__(self, integers):
        self.integers = integers

    def match(self, op):
        if element_type(op.result).is_integer and not self.integers:
            raise Decline("the operands are integers")
        return op.operands

    def rewrite(self, operands, b):
        lhs, rhs = map(b.tensor, operands)
        return [lhs + -rhs]


@register("expand-subtract")
class ExpandSubtractPass(Pass):
    """For a back end without subtraction."""

    integers: bool = option(True, "Rewrite integer subtractions too.")

    def patterns(self):
        return [ExpandSubtract(self.integers)]
