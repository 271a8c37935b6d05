"""The audio front end of speech models."""

from __future__ import annotations

import math

import numpy as np

from toco_py.decompositions.complex_numbers import Pair
from toco_py.frontend.tensorflow.converter_map import converts
from toco_py.frontend.tensorflow.converters.limits import bounded_count
from toco_py.frontend.tensorflow.graph.node import Node
from toco_py.ir import dtypes
from toco_py.ir.model import Array
from toco_py.ops import complex_numbers, math_functions
from toco_py.ops.builder import Builder
from toco_py.ops.operands import require

MIN_MEL_ENERGY = 1e-12


@converts("AudioSpectrogram")
def ConvertAudioSpectrogramOperator(b: Builder, node: Node, samples: Array) -> Array:
    window, stride = node.attr("window_size"), node.attr("stride")
    require(samples.rank == 2, f"the audio must be [samples, channels], not {samples}")
    require(window > 1 and stride > 0, "window_size must be 2 or more, and stride 1 or more")
    count = b.maximum(b.dim(samples, 0) - window + stride, 0) // stride
    # Frames are gathered in blocks that divide both sizes, which keeps the table of positions small.
    block, channels = math.gcd(window, stride), b.dim(samples, 1)
    whole = b.dim(samples, 0) // block
    blocks = b.reshape(b.swap_last_axes(b.narrow(samples, 0, 0, whole * block)), [channels, whole, block])
    places = b.expand_dims(b.range(0, count) * (stride // block), 1) + b.range(0, window // block)
    frames = b.reshape(b.gather(blocks, places, 1), [channels, count, window])
    hann = 0.5 - 0.5 * b.cos(b.cast(b.range(0, window), dtypes.float64) * (2 * math.pi / window))
    padding = (1 << (window - 1).bit_length()) - window
    padded = b.pad(frames * b.cast(hann, samples.dtype), [(0, 0), (0, 0), (0, padding)])
    power = Pair(*b.apply(complex_numbers.RealFft(), [padded])).squared_magnitude()
    return power if node.attr("magnitude_squared") else b.sqrt(power)


def _mel_weights(b: Builder, node: Node, bins: Array, sample_rate: Array) -> Array:
    """[bins, channels] triangles, evenly spaced in mel."""
    low, high = node.attr("lower_frequency_limit"), node.attr("upper_frequency_limit")
    channels = node.attr("filterbank_channel_count")
    require(0 <= low < high, "the frequency limits must be in order and not negative")
    real = dtypes.float64 if bins.constant and sample_rate.constant else dtypes.float32
    bin_width = b.cast(sample_rate, real) * 0.5 / b.cast(bins - 1, real)
    numbers = b.cast(b.expand_dims(b.range(0, bins), 1), real)
    first, last = b.floor(low / bin_width + 1.5), b.floor(high / bin_width)
    require(last.splat is None or last.splat < int(bins.value), "upper_frequency_limit is above half the sample rate")
    mel_low, mel_high = math.log1p(low / 700), math.log1p(high / 700)
    mel = b.emit(math_functions.Log1p(), numbers * bin_width / 700)
    position = (mel - mel_low) * ((channels + 1) / (mel_high - mel_low))
    triangles = b.maximum(1 - b.abs(position - b.cast(b.range(1, channels + 1), real)), 0)
    return b.cast(b.select((numbers >= first) & (numbers <= last), triangles, 0), dtypes.float32)


@converts("Mfcc")
def ConvertMfccOperator(b: Builder, node: Node, power: Array, sample_rate: Array) -> Array:
    channels, count = bounded_count(node, "filterbank_channel_count"), node.attr("dct_coefficient_count")
    require(power.rank == 3 and sample_rate.rank == 0, "needs a spectrogram of rank 3 and a scalar sample rate")
    require(0 < count <= channels, "dct_coefficient_count must be from 1 to filterbank_channel_count")
    energies = b.matmul(b.sqrt(power), _mel_weights(b, node, b.array(b.dim(power, 2), dtypes.int32), sample_rate))
    cosines = np.cos(np.outer(np.arange(channels) + 0.5, np.arange(count)) * math.pi / channels)
    dct = b.constant(cosines * math.sqrt(2 / channels), power.dtype)
    return b.matmul(b.log(b.maximum(energies, MIN_MEL_ENERGY)), dct)
