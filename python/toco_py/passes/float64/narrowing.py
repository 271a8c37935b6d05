"""Computes float64 in integers or in float32 wherever the result is the same.

Each float64 operator stays in the graph beside its narrow forms. The casts, comparisons and outputs that read float64
use a narrow form if one will do, so the operators that are left alive are those that need all their digits.
"""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.decompositions.segments import histogram_bin_in_float64
from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType, float64
from toco_py.ir.model import Array, Graph, Type
from toco_py.ir.op import Op
from toco_py.ops import elementwise, indexing, reductions
from toco_py.ops.segments import HistogramBin
from toco_py.passes.float64 import estimates
from toco_py.passes.float64.emulation import can_emulate
from toco_py.passes.float64.estimates import Estimate, Exponents, estimate_of
from toco_py.passes.float64.ratios import Ratio, Ratios
from toco_py.passes.rewriter import Sweep


class Narrower(Sweep):
    def __init__(self, has_64_bits: bool) -> None:
        super().__init__()
        self.has_64_bits = has_64_bits
        self.arithmetic = Ratios(self, has_64_bits)
        self.ratios: dict[Array, Ratio | None] = {}
        self.estimates: dict[Array, Estimate] = {}
        self.beyond_emulation: set[Array] = set()

    def estimate(self, x: Array) -> Estimate:
        return self.estimates.get(x) or estimate_of(self, x)

    def ratio(self, x: Array) -> Ratio | None:
        return self.arithmetic.of_constant(x.value) if x.constant else self.ratios.get(x)

    def all_ratios(self, arrays: Sequence[Array]) -> list[Ratio] | None:
        found = [ratio for x in arrays if (ratio := self.ratio(x))]
        return found if len(found) == len(arrays) else None

    def place(self, op: Op, inputs: Sequence[Array], types: list[Type]) -> Sequence[Array]:
        if isinstance(op, HistogramBin) and self.has_64_bits:
            return self.checked(histogram_bin_in_float64(self, op, *inputs), types, op)
        data = inputs[op.data]
        reads_float64 = bool(data) and not op.subgraphs and all(x.dtype == float64 for x in data)
        if reads_float64 and (results := self.from_narrow_forms(op, inputs)) is not None:
            return self.checked(results, types, op)
        outputs = super().place(op, inputs, types)
        if len(outputs) != 1 or outputs[0].dtype != float64:
            return outputs
        if isinstance(op, elementwise.Cast) and inputs[0].dtype.kind != "c":
            ratio = None if dtypes.is_float(inputs[0].dtype) else self.arithmetic.of_integers(inputs[0])
            self.ratios[outputs[0]], self.estimates[outputs[0]] = ratio, estimate_of(self, inputs[0])
        elif reads_float64:
            return self.checked(self.narrowed(op, inputs, outputs[0]), types, op)
        return outputs

    def narrowed(self, op: Op, inputs: Sequence[Array], y: Array) -> Array:
        """Record the narrow forms of the op's result, and return that or a cast of an exact one."""
        data = inputs[op.data]
        ratios = self.all_ratios(data)
        ratio = self.arithmetic.apply(op, inputs, ratios) if ratios else None
        estimate = estimates.apply(self, op, inputs, [self.estimate(x) for x in data])
        is_whole = ratio is not None and ratio.is_whole
        if ratio and (estimate is None or (estimate.error and is_whole and ratio.bound <= dtypes.FLOAT32_MAX_INTEGER)):
            error = 0 if is_whole and ratio.bound <= dtypes.FLOAT32_MAX_INTEGER else 4
            exponents = Exponents(-ratio.denominator_bound.bit_length(), ratio.bound.bit_length())
            estimate = Estimate(self.arithmetic.as_float32(ratio), error, exponents)
        exact = ratio.numerator if ratio and is_whole else estimate.value if estimate and not estimate.error else None
        if exact is not None:
            y = self.cast(exact, float64)
            # An earlier array has its forms already, and may belong to an outer graph that cannot read these.
            if not self.is_added_for_node(y):
                return y
        elif not (op.moves or can_emulate(op, inputs)) or not self.beyond_emulation.isdisjoint(data):
            self.beyond_emulation.add(y)
        if ratio:
            self.ratios[y] = ratio
        if estimate:
            self.estimates[y] = estimate
        return y

    def is_exact(self, x: Array) -> bool:
        """Whether emulation can give every bit."""
        return self.has_64_bits and x not in self.beyond_emulation

    def from_narrow_forms(self, op: Op, inputs: Sequence[Array]) -> Array | Sequence[Array] | None:
        """The results, from narrow forms, of an op that gives something other than float64."""
        if isinstance(op, elementwise.Cast):
            return self.cast_narrow_form(inputs[0], op.dtype)
        if isinstance(op, elementwise.Comparison):
            return self.compare(op, *inputs)
        if isinstance(op, indexing.Where):
            return self.where(self.not_equal(inputs[0], 0))
        if isinstance(op, estimates.RANKINGS):
            estimate, ratio = self.estimate(inputs[0]), self.ratio(inputs[0])
            if estimate.error and not (ratio and ratio.is_whole):
                return None
            outputs = self.apply(op, [ratio.numerator if ratio and estimate.error else estimate.value, *inputs[1:]])
            return outputs if isinstance(op, reductions.ArgReduce) else [self.cast(outputs[0], float64), *outputs[1:]]
        return None

    def compare(self, op: Op, x: Array, y: Array) -> Array | None:
        operands = [self.estimate(x), self.estimate(y)]
        if (holds := estimates.compare(self, op, (x, y), operands)) is not None:
            return holds
        if (ratios := self.all_ratios((x, y))) and (holds := self.arithmetic.compare(op, *ratios)) is not None:
            return holds
        tests_sign = x is y or 0 in (x.splat, y.splat)  # or NaN; a small relative error changes neither
        if tests_sign and all(each.keeps_sign for each in operands) and not (self.is_exact(x) and self.is_exact(y)):
            return self.emit(op, *(each.value for each in operands))
        return None

    def cast_narrow_form(self, x: Array, dtype: DType) -> Array | None:
        estimate, ratio = self.estimates.get(x), self.ratios.get(x)
        if dtype.kind == "c":
            return None
        if estimate and (dtypes.is_float(dtype) or not estimate.error):
            return self.cast(estimate.value, dtype)
        if ratio and dtype == dtypes.bool_:
            return self.not_equal(ratio.numerator, 0) | self.equal(ratio.denominator, 0)
        return self.arithmetic.as_integer(ratio, dtype) if ratio else None

    def finish(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Graph:
        """Nothing in the model can magnify the error of its outputs. A loop could that of its variables."""
        if not self.in_subgraph:
            outputs = [self.output(y) for y in outputs]
        return super().finish(inputs, outputs)

    def output(self, y: Array) -> Array:
        estimate = self.estimates.get(y)
        if estimate and estimate.is_in_range and not self.is_exact(y):
            return self.cast(estimate.value, float64)
        return y
