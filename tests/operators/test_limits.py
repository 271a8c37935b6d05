"""Attributes and sizes that would take a conversion too long are refused."""

import pytest
import tensorflow as tf

import toco_py
from operators.rows import raw
from oracle import Case, floats

TOO_LARGE = {
    "beam_width": lambda x: raw.CTCBeamSearchDecoder(inputs=x, sequence_length=[2], beam_width=10**9, top_paths=1)[3],
    "filterbank_channel_count": lambda x: raw.Mfcc(spectrogram=x, sample_rate=16000, filterbank_channel_count=10**9),
    "num_partitions": lambda x: tf.dynamic_partition(x, [0, 1], 5000)[0],
    "transform": lambda x: tf.signal.rfft(x, [10**7]),
    "points": lambda x: raw.AudioSpectrogram(input=x[0], window_size=10**8, stride=1),
}


@pytest.mark.parametrize("cause", TOO_LARGE)
def test_refused_with_the_limit(cause):
    with pytest.raises(toco_py.ConversionError, match=f"{cause}.*the limit is"):
        Case(TOO_LARGE[cause], floats(2, 1, 3), shapes=[[2, None, 3]]).convert()


@pytest.mark.parametrize("name", ["ksize", "strides"])
def test_a_pool_beyond_int32_is_refused(name):
    case = Case(lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME", name="pool"), floats(1, 4, 4, 1))
    graph = case.graph.as_graph_def()
    next(node for node in graph.node if node.name == "pool").attr[name].list.i[1] = 2**31
    with pytest.raises(toco_py.ConversionError, match=r"'pool'.*the limit is"):
        toco_py.convert(graph.SerializeToString())


@pytest.mark.parametrize("function", [tf.reshape, tf.broadcast_to])
def test_a_rank_beyond_tensorflows_is_refused(function):
    case = Case(function, floats(1), [1], shapes=[[1], [None]])
    with pytest.raises(toco_py.ConversionError, match="the limit is 254"):
        case.convert(input_shapes=[[1], [10**6]])


@pytest.mark.parametrize(("value", "dtype"), [(1.0, tf.string), (b"1", tf.float32)])
def test_a_cast_of_strings_is_refused(value, dtype):
    with pytest.raises(toco_py.ConversionError, match="a string is not a number"):
        Case(lambda x: raw.Cast(x=x, DstT=dtype), value).convert()
