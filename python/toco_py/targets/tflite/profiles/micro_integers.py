"""What the quantiser needs to know of TensorFlow Lite Micro."""

from __future__ import annotations

from collections.abc import Callable

from toco_py.ir.model import Operator
from toco_py.ops import elementwise, linear, shapes
from toco_py.ops.activations import core_op
from toco_py.ops.indexing import Gather
from toco_py.ops.lstm import Lstm
from toco_py.options import Options
from toco_py.quantize.kernels import FREE, SAME, IntegerKernels, Rule, Sizes
from toco_py.quantize.schemes import Scheme
from toco_py.targets.tflite.profiles import integer_kernels as litert
from toco_py.targets.tflite.profiles.micro_kernels import BY_KIND

OWN_RULES: dict[type, Rule] = {Lstm: FREE, shapes.BroadcastTo: SAME}
ON_STORED_VALUES = (elementwise.Div, elementwise.Comparison)  # they become operators on int32
# Rough nanoseconds for a multiplication or an element, on a Cortex-M4 at 100 MHz with CMSIS-NN and a float unit.
NANOSECONDS = {Scheme.INT8: 20, Scheme.INT16: 40, Scheme.FLOAT: 200}
CONVERSION_NANOSECONDS = 300


def integer_kernels(options: Options) -> IntegerKernels:
    def rule_for(type_name: str, of_litert: Callable[[Operator], Rule]) -> Callable[[Operator], Rule]:
        def rule(operator: Operator) -> Rule:
            kind = type(core_op(operator))
            is_table = kind is Gather and operator.inputs[0].constant  # a file pass splits one of int16 into bytes
            is_exempt = is_table or issubclass(kind, ON_STORED_VALUES)
            if kind in BY_KIND and type_name not in BY_KIND[kind].types and not is_exempt:
                return None
            if options.device == "ETHOS_U" and _vela_lacks(operator, type_name):
                return None
            return OWN_RULES.get(kind) or of_litert(operator)

        return rule

    base, as_int8 = litert.integer_kernels(options), litert.integer_kernels(options._replace(inference_type="INT8"))
    int8_rule, int16_rule = rule_for("qint8", as_int8.rule), rule_for("qint16", base.int16_rule)

    def wide_rule(operator: Operator) -> Rule:
        return int16_rule(operator) or (int8_rule(operator) if options.integer_only else None)

    return base._replace(
        rule=wide_rule if options.inference_type == "INT16" else int8_rule,
        int16_rule=int16_rule,
        fallbacks=frozenset([Scheme.FLOAT, Scheme.INT16]),
        is_hybrid=lambda layer: False,
        takes_int4=lambda operator, has_float_data: False,
        widens_per_channel=False,
        prefers_whole_gates=True,
        time=time,
        conversion_time=CONVERSION_NANOSECONDS,
    )


def _vela_lacks(operator: Operator, type_name: str) -> bool:
    """The NPU multiplies two computed matrices only in int8, and Vela fails on a computed filter."""
    op = core_op(operator)
    is_product = isinstance(op, linear.MatMul) or (isinstance(op, linear.Layer) and not operator.inputs[1].constant)
    return is_product and (type_name == "qint16" or isinstance(op, linear.Convolution))


def time(operator: Operator, scheme: Scheme, sizes: Sizes) -> float:
    return work(operator, sizes) * NANOSECONDS.get(scheme, NANOSECONDS[Scheme.FLOAT])


def work(operator: Operator, sizes: Sizes) -> float:
    """Its multiplications, or else the elements of its largest tensor."""
    op, operands = core_op(operator), operator.inputs
    if isinstance(op, linear.Layer | Lstm):
        matrices = operands[1:] if isinstance(op, Lstm) else operands[1:2]
        return sum(map(sizes, matrices)) * sizes(operator.outputs[0]) / operator.outputs[0].static_shape[-1]
    if isinstance(op, linear.MatMul):
        return sizes(operator.outputs[0]) * operands[0].static_shape[-2 if op.transpose_x else -1]
    return max((sizes(x) for x in (*operands, *operator.outputs) if not x.constant), default=0)
