"""Complex arithmetic, Fourier transforms and the audio front end."""

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from operators.rows import Row, f32, i32, raw, table
from oracle import EVERYWHERE, TFLITE, Case, check, floats, op_names


def on_parts(function, *shape, **settings):
    """A row whose ends are real, as OpenVINO needs."""

    def with_real_ends(real, imag):
        results = tf.nest.flatten(function(tf.complex(real, imag)))
        return [(tf.math.real(z), tf.math.imag(z)) if z.dtype.is_complex else z for z in results]

    return Row(with_real_ends, floats(*shape), floats(*shape, seed=1), **settings)


def real_round_trip(length):
    def function(z):
        return raw.RFFT(input=tf.math.real(z), fft_length=[length]), raw.IRFFT(input=z, fft_length=[length])

    return on_parts(function, 2, length + 3)


def of_own_length(z):
    return tf.signal.rfft(tf.math.real(z)), raw.IRFFT(input=z, fft_length=tf.shape(z)[-1:])


def several_axes(z):
    x = tf.math.real(z)
    return [
        [f(input=z) for f in (raw.FFT2D, raw.IFFT2D, raw.FFT3D, raw.IFFT3D)],
        [raw.RFFT2D(input=x, fft_length=[3, 6]), raw.RFFT3D(input=x, fft_length=[2, 4, 5])],
        [raw.IRFFT2D(input=z, fft_length=[4, 7]), raw.IRFFT3D(input=z, fft_length=[3, 3, 8])],
    ]


def spectrograms(x):
    settings = [(200, 80, True), (32, 45, False), (300, 7, False)]
    return [raw.AudioSpectrogram(input=x, window_size=w, stride=s, magnitude_squared=m) for w, s, m in settings]


def mfcc(x, rate):
    power = raw.AudioSpectrogram(input=x, window_size=480, stride=160, magnitude_squared=True)
    chosen = {"lower_frequency_limit": 125.5, "upper_frequency_limit": 7600.5, "filterbank_channel_count": 20}
    return raw.Mfcc(spectrogram=power, sample_rate=rate), raw.Mfcc(spectrogram=power, sample_rate=16000, **chosen)


UNARY = (tf.exp, tf.math.log, tf.sqrt, tf.math.rsqrt, tf.sin, tf.cos, tf.tan, tf.sinh, tf.cosh, tf.tanh, tf.sigmoid)
UNARY += (tf.square, tf.negative, tf.math.reciprocal, tf.math.conj, tf.abs, tf.math.angle)
UNARY += (tf.math.log1p, tf.math.expm1, lambda z: raw.Sign(x=z))

test_rows = table(
    {
        "functions": on_parts(lambda z: [f(z) for f in UNARY], 3, 4),
        "tf.sign, which widens to complex128": on_parts(tf.sign, 3, 4, on=TFLITE),
        "arithmetic": on_parts(
            lambda z: [
                f(z, z[0] + 1j)
                for f in (tf.add, tf.subtract, tf.multiply, tf.divide, tf.pow, tf.math.squared_difference)
            ],
            3,
            4,
        ),
        "comparisons": on_parts(
            lambda z: [tf.equal(z, z[0]), tf.not_equal(z, z[0]), tf.math.divide_no_nan(z, z - z[0])], 3, 4
        ),
        "reductions": on_parts(
            lambda z: [f(z, 1) for f in (tf.reduce_sum, tf.reduce_mean, tf.reduce_prod, tf.cumsum)], 3, 4
        ),
        "products": on_parts(
            lambda z: [
                tf.matmul(z, z, transpose_a=True),
                tf.matmul(z[0], z[1], adjoint_b=True),
                tf.matmul(z, z, adjoint_a=True),
            ],
            2,
            3,
            4,
        ),
        "movement": on_parts(
            lambda z: [
                tf.transpose(z, conjugate=True),
                tf.concat([z, tf.zeros_like(z)], 0)[1::2],
                tf.pad(z, [[1, 0], [0, 2]]),
                tf.gather(z, [2, 0], axis=1),
                tf.where(tf.math.real(z) > 0, z, 2j),
                tf.shape(z),
                tf.tile(z, [1, 2]),
            ],
            3,
            4,
        ),
        "linear algebra": on_parts(lambda z: [tf.linalg.inv(z), tf.linalg.det(z), tf.linalg.slogdet(z)], 2, 5, 5),
        "scans": on_parts(lambda z: [tf.math.cumprod(z), tf.math.unsorted_segment_prod(z, [0, 2, 0], 3)], 3, 2),
        "loop": on_parts(lambda z: tf.map_fn(tf.signal.fft, z), 3, 4, shapes=[[None, 4]] * 2),
        "branches": on_parts(lambda z: tf.cond(tf.math.real(z[0]) > 0, lambda: z * z, lambda: z + 1j), 3),
        "phase of real frequencies": Row(
            lambda x: tf.math.angle(tf.signal.rfft(x)[:, ::256]), floats(9, 512), shapes=[[None, 512]]
        ),
        "casts": on_parts(lambda z: [z * tf.cast(tf.abs(z), z.dtype), tf.cast(z, tf.float32)], 5),
        "complex ends": Row(
            lambda z: [z * z, z, tf.signal.fft(z)], floats(2, 6) + 1j * floats(2, 6, seed=1), on=TFLITE
        ),
        "broadcast parts": Row(lambda x, y: tf.complex(x, y), floats(2, 1), floats(3), on=TFLITE),
        **{
            f"length {n}": on_parts(lambda z: [tf.signal.fft(z), tf.signal.ifft(z)], 2, n)
            for n in (1, 12, 131, 256, 400, 2 * 131)
        },
        **{f"real length {n}": real_round_trip(n) for n in (1, 2, 9, 128, 131, 400, 512)},
        "real open length": on_parts(of_own_length, 2, 10, also=[[floats(1, 37)] * 2]),
        "several axes": on_parts(several_axes, 2, 3, 4, 6, shapes=[[None, 3, 4, 6]] * 2),
        "short-time transform": Row(
            lambda x: tf.signal.inverse_stft(tf.signal.stft(x, 200, 50, 256), 200, 50, 256),
            floats(2, 700),
            shapes=[[None, 700]],
        ),
        "spectrogram": Row(spectrograms, floats(700, 2), also=[[floats(250, 1)], [floats(0, 2)]]),
        "mfcc": Row(mfcc, floats(1000, 1), i32(22050), also=[[np.zeros((480, 2), "f"), i32(16000)]]),
    }
)


def test_magnitude_neither_overflows_nor_vanishes():
    def relative(real, imag, scale):
        return tf.abs(tf.complex(real, imag)) / scale

    check(relative, f32([3e30, 3e-30, 0]), f32([4e30, -4e-30, 0]), f32([1e30, 1e-30, 1]), on=EVERYWHERE)


@pytest.mark.parametrize("length", [16000, 10007])
def test_a_long_transform_makes_a_small_file(length):
    conversion = check(lambda x: tf.abs(tf.signal.rfft(x)), floats(length), on=["xnnpack"])
    assert len(conversion.to_bytes()) < 200 * length  # a matrix would take 4 * length ** 2


def test_a_long_open_transform_is_accurate():
    check(lambda x: tf.abs(tf.signal.rfft(x)), floats(50001), shapes=[[None]], on=["xnnpack"])


def test_no_complex_array_is_left_inside():
    conversion = Case(lambda x: tf.signal.irfft(tf.signal.rfft(x) * 2j), floats(2, 512)).convert()
    assert not {"Complex", "Real", "Imag", "Bitcast"} & set(op_names(conversion))


def test_a_function_without_a_complex_formula_is_refused():
    with pytest.raises(toco_py.ConversionError, match="Asinh of complex numbers"):
        Case(lambda x: tf.asinh(tf.complex(x, x)), floats(3)).convert()


def test_a_signal_shorter_than_the_transform_is_refused():
    case = Case(lambda x: raw.RFFT(input=x, fft_length=[8]), floats(8), shapes=[[None]])
    with pytest.raises(toco_py.ConversionError, match="shorter than fft_length"):
        case.convert(input_shapes=[[6]])
