import numpy as np
import pytest
import tensorflow as tf

from oracle import Case
from toco_py import ConversionError
from toco_py.ir import dims
from toco_py.ir.model import Array, Graph, Signature
from toco_py.samples import Samples

DATA = np.arange(24, dtype=np.float32).reshape(4, 2, 3)


def read(data, dtype=np.float32, **shapes):
    inputs = [Array(np.dtype(dtype), tuple(size or dims.fresh() for size in shape)) for shape in shapes.values()]
    signature = Signature("serving_default", Graph(inputs, [], []), list(shapes), [])
    samples = Samples(data, [signature], "--calibration_data")
    first = list(samples.of(signature))
    np.testing.assert_equal(list(samples.of(signature)), first)
    return first


def refilled():
    buffer = np.empty((1, 2, 3), np.float32)
    for row in DATA:
        buffer[0] = row
        yield [buffer]


@pytest.mark.parametrize("batch", [1, None])
def test_every_form_gives_the_same_samples(tmp_path, batch):
    np.savez(tmp_path / "stacked.npz", x=DATA[:, None])
    np.savez(tmp_path / "batch.npz", DATA.astype(np.float64))
    np.save(tmp_path / "batch.npy", DATA)
    (tmp_path / "folder").mkdir()
    np.save(tmp_path / "folder/0.npy", DATA[0])
    np.savez(tmp_path / "folder/1.npz", **{"x:0": DATA[1:, None]})
    forms = [*tmp_path.iterdir(), DATA, {"x": DATA}, list(DATA), refilled, refilled(), [{"x": row} for row in DATA]]
    for form in [*forms, [("serving_default", {"x": DATA[:, None]})]]:
        samples = read(form, x=(batch, 2, 3))
        np.testing.assert_equal(samples, [[row[None]] for row in DATA])
        assert samples[0][0].dtype == np.float32


def test_a_single_value_serves_every_sample():
    np.testing.assert_equal(read({"x": DATA, "keep": 1}, x=(2, 3), keep=()), [[row, 1.0] for row in DATA])


@pytest.mark.parametrize("shape", [(None, 1), (None, None, 3), (None, 1, 8)])
def test_a_signal_or_an_image_is_not_cut_into_rows(shape):
    data = np.zeros([size or 20 for size in shape], "f")
    assert [sample[0].shape for sample in read(data, x=shape)] == [data.shape]


def test_an_item_or_a_file_that_fits_is_one_sample(tmp_path):
    clips = [DATA[:3, 0], DATA[:, 1]]
    np.save(tmp_path / "0.npy", clips[0])
    np.savez(tmp_path / "1.npz", x=clips[1])
    for form in [tmp_path, clips, iter(clips), [[clip] for clip in clips], lambda: ({"x": clip} for clip in clips)]:
        np.testing.assert_equal(read(form, x=(None, 3)), [[clip] for clip in clips])
    np.testing.assert_equal(read([clips], x=(None, 3), y=(None, 3)), [clips])


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda x: x * 2, 4),
        (lambda x: tf.reduce_max(x, 0), 1),
        (lambda x: tf.nn.max_pool1d(x[None], 2, 1, "SAME")[0], 1),
    ],
)
def test_a_lone_matrix_is_a_batch_unless_the_graph_reads_it_as_a_sequence(function, count):
    model = Case(function, DATA[:, 0], shapes=[[None, 3]]).convert().imported
    assert len(list(Samples(DATA[:, 0], model, "--calibration_data").of(model[0]))) == count


def test_strings_become_bytes():
    assert [sample[0].tolist() for sample in read(np.array([["é"], ["b"]]), object, x=(1,))] == [["é".encode()], [b"b"]]


@pytest.mark.parametrize(
    ("data", "says"),
    [
        ([], "no samples"),
        ({"x": DATA[:0], "y": DATA[:0]}, "no samples"),
        ({"x": DATA}, "no array for the input 'y'"),
        ({"x": DATA, "y": DATA, "labels": DATA}, "'labels' is not an input"),
        ({"x": DATA, "y": DATA[:3]}, "4 for 'x', 3 for 'y'"),
        ({"x": DATA, "y": DATA.reshape(4, 3, 2)}, r"'y' has the shape \[2, 3\], but the data has \[4, 3, 2\]"),
        ({"x": DATA, "y": DATA.astype(np.uint8)}, "'y' is float32, but the data is uint8"),
        ({"x": DATA, "y": DATA * np.nan}, "'y' holds NaN"),
        (DATA, "an array for each"),
        ("missing.npz", "No such file"),
    ],
)
def test_misfits_are_named(data, says):
    with pytest.raises(ConversionError, match=says):
        read(data, x=(2, 3), y=(2, 3))


def test_pickles_and_damaged_files_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    np.savez(tmp_path / "objects.npz", x=np.array([{}], object))
    (tmp_path / "short.npz").write_bytes((tmp_path / "objects.npz").read_bytes()[:40])
    (tmp_path / "empty.npy").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(ConversionError, match=r"numpy\.savez"):
            read(path, x=(1,))
