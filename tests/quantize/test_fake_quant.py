import numpy as np
import pytest
import tensorflow as tf

from oracle import Case, check, floats, op_names, run
from toco_py import ConversionError
from toco_py.quantize.regions import left_in_float

X = floats(2, 6, 6, 3) * 2
raw, fake_quant = tf.raw_ops, tf.quantization.fake_quant_with_min_max_args


@pytest.mark.parametrize(("low", "high"), [(-3.0, 2.5), (0.5, 4.0), (-4.0, -1.0)])
@pytest.mark.parametrize(("bits", "narrow"), [(8, False), (4, True)])
def test_fake_quant_in_a_float_model(low, high, bits, narrow):
    def each_form(x, ends):
        common = {"inputs": x, "num_bits": bits, "narrow_range": narrow}
        return (
            raw.FakeQuantWithMinMaxArgs(min=low, max=high, **common),
            raw.FakeQuantWithMinMaxVars(min=ends[0], max=ends[1], **common),
            raw.FakeQuantWithMinMaxVars(min=0.0, max=0.0, **common),
            raw.FakeQuantWithMinMaxVarsPerChannel(min=[low, -1, 0], max=[high, 1, 3], **common),
        )

    check(each_form, X, np.float32([low, high]))


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("given", [True, False])
def test_quantize_and_dequantize_in_a_float_model(signed, given):
    def each_form(x):
        common = {"input": x, "signed_input": signed, "range_given": given}
        ends = {"input_min": -3.0 * signed, "input_max": 2.0}
        return (
            raw.QuantizeAndDequantizeV2(round_mode="HALF_UP", narrow_range=True, **ends, **common),
            raw.QuantizeAndDequantizeV3(num_bits=5, **ends, **common),
            raw.QuantizeAndDequantizeV4(**ends, **common),
            raw.QuantizeAndDequantizeV3(
                input_min=[-1.0 * signed, 0, 0], input_max=[1.0, 2, 3], num_bits=8, axis=3, **common
            ),
        )

    check(each_form, X if signed else np.abs(X))


def test_the_first_quantize_and_dequantize():
    case = Case(lambda x: raw.QuantizeAndDequantizeV2(input=x, input_min=0.0, input_max=0.0, name="old"), X)
    graph = case.graph.as_graph_def()
    old = next(node for node in graph.node if node.name == "old")
    old.op = "QuantizeAndDequantize"  # TensorFlow no longer builds it
    del old.input[1:]
    case.data = graph.SerializeToString()
    case.check()


def trained(x, per_channel=False, between=lambda y: y):
    filters = floats(3, 3, 3, 4) * np.float32([0.1, 0.2, 0.3, 0.05])
    if per_channel:
        ends = np.abs(filters).max((0, 1, 2)) * 1.1
        filters = tf.quantization.fake_quant_with_min_max_vars_per_channel(filters, -ends, ends, narrow_range=True)
    else:
        filters = fake_quant(filters, -0.9, 0.7, narrow_range=True)
    y = fake_quant(tf.nn.relu6(between(tf.nn.conv2d(fake_quant(x, -6, 6), filters, 1, "SAME") + floats(4))), 0, 6)
    return fake_quant(tf.concat([y, fake_quant(y * 0.25, 0, 1.5)], 3), 0, 6)


def steps_off(case, conversion):
    """The largest error in steps of the output, through quantised ends."""
    (x,), (y,) = conversion.model[0].graph.inputs, conversion.model[0].graph.outputs
    feed = x.quantization.stored(case.inputs[0], x.dtype)
    want = case.expected([x.quantization.real(feed)])[0]
    results = [y.quantization.real(run(conversion, runtime, [[feed]])[0][0]) for runtime in ("xnnpack", "plain")]
    return np.abs(np.array(results) - want).max() / y.quantization.scale[0]


@pytest.mark.parametrize("change_concat", [False, True])
@pytest.mark.parametrize(("kind", "per_channel"), [("INT8", True), ("QUANTIZED_UINT8", False)])
def test_a_trained_graph_becomes_integer_only(kind, per_channel, change_concat):
    case = Case(lambda x: trained(x, per_channel), X)
    result = case.convert(inference_type=kind, change_concat_input_ranges=change_concat)
    assert steps_off(case, result) < 1.01
    assert not left_in_float(result.model)
    assert op_names(result).count("Requantize") == int(not change_concat)


def test_batch_norm_after_trained_weights():
    case = Case(lambda x: trained(x, True, lambda y: y * floats(4, seed=1) + 0.5), X)
    assert steps_off(case, case.convert(inference_type="INT8")) < 1.01


def test_uint8_weights_cross_fake_quant_only_when_asked():
    case = Case(lambda x: trained(x, False, lambda y: y * np.float32([1, 2, 1, 2])), X)
    assert {type(o.op).__name__ for o in left_in_float(case.convert(inference_type="UINT8").model)} >= {"Conv"}
    assert op_names(case.convert(inference_type="UINT8", reorder_across_fake_quant=True)).count("Mul") == 1


def test_trained_weights_of_a_depthwise_convolution():
    filters = floats(3, 3, 3, 1) / 4
    case = Case(
        lambda x: fake_quant(tf.nn.depthwise_conv2d(fake_quant(x), fake_quant(filters, -1, 1), [1] * 4, "SAME")), X
    )
    assert steps_off(case, case.convert(inference_type="UINT8", integer_only=True)) < 1.01


def test_activation_crosses_fake_quant_when_asked():
    case = Case(lambda x: tf.nn.relu(fake_quant(fake_quant(x, -6, 6) + 1, -5, 7)), X)
    result = case.convert(inference_type="INT8", reorder_across_fake_quant=True)
    assert (op_names(result), steps_off(case, result) < 1.01) == (["Add"], True)


def test_fewer_bits_keep_their_bounds():
    case = Case(lambda x: fake_quant(fake_quant(x, -6, 6) * 1.3, -1, 2, num_bits=4), X)
    assert steps_off(case, case.convert(inference_type="INT8")) < 1.01


def test_drop_fake_quant():
    assert op_names(Case(lambda x: fake_quant(tf.sin(x)), X).convert(drop_fake_quant=True)) == ["Sin"]


@pytest.mark.parametrize(("kind", "mean", "zero_point"), [("UINT8", 127.5, 128), ("INT8", 127.5, 0), ("INT8", -3, -3)])
def test_mean_and_deviation_set_the_input(kind, mean, zero_point):
    case = Case(lambda x: fake_quant(x * 2 + x, -3, 3), X / 8)
    ranges = {"default_ranges_min": -2, "default_ranges_max": 2}
    result = case.convert(inference_type=kind, mean_values=[mean], std_values=[127.5], **ranges)
    scale, zero, *_ = result.model[0].graph.inputs[0].quantization
    assert (scale[0], zero[0]) == (np.float32(1 / 127.5), zero_point)
    assert steps_off(case, result) < 1.01


def test_a_float_model_that_takes_bytes():
    result = Case(tf.sin, X).convert(inference_input_type="UINT8", mean_values=[128], std_values=[64])
    pixels = np.arange(X.size, dtype=np.uint8).reshape(X.shape)
    np.testing.assert_allclose(run(result, "xnnpack", [[pixels]])[0][0], np.sin((pixels - 128.0) / 64), atol=1e-5)


def test_tensors_without_a_range_are_named():
    case = Case(lambda x: fake_quant(tf.multiply(x, x, "squared") + 1), X)
    with pytest.raises(ConversionError, match="no range") as error:
        case.convert(inference_type="INT8", integer_only=True)
    assert error.value.nodes == ("in0", "squared")


@pytest.mark.parametrize("bits", [8, 16])
def test_trained_ranges_serve_16_bits(bits):
    case = Case(lambda x: fake_quant(fake_quant(x, -6, 6, bits) * 1.3, -1, 2, bits), X)
    result = case.convert(inference_type="INT16", integer_only=True)
    assert steps_off(case, result) < (4 if bits == 16 else 600)  # half a step of 8 bits, at both nodes


@pytest.mark.parametrize("per_channel", [False, True])
def test_trained_weights_alone_keep_their_values(per_channel):
    weights, ends = floats(48, 32) / 4, 1 + floats(32) / 8
    each = tf.quantization.fake_quant_with_min_max_vars_per_channel

    def network(x):
        rounded = each(weights, -ends, ends, narrow_range=True) if per_channel else fake_quant(weights, -0.7, 1)
        return tf.tanh(x @ rounded) @ floats(32, 64)

    result = check(network, floats(2, 48), inference_type="INT8")
    (stored,) = [x for o in result.model[0].graph.operators for x in o.inputs if x.quantization]
    assert (stored.dtype, stored.quantization.scale.size) == (np.int8, 32 if per_channel else 1)


def test_a_kept_fake_quant_still_rounds():
    case = Case(lambda x: fake_quant(tf.multiply(fake_quant(x, name="kept/in"), 0.3, "kept/product")), X)
    assert steps_off(case, case.convert(inference_type="INT8", keep_float="kept/*")) < 1.01


def test_a_narrow_range_has_tensorflows_zero_point_and_upper_bound():
    case = Case(lambda x: fake_quant(fake_quant(x, -6, 6) * 50, -3, 3, narrow_range=True), np.abs(X))
    result = case.convert(inference_type="INT8")
    assert result.model[0].graph.outputs[0].quantization.zero_point.tolist() == [0]
    assert steps_off(case, result) < 0.01
