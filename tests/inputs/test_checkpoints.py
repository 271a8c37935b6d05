"""Checkpoints of both versions, whole and damaged."""

import random
import shutil
import struct

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from inputs.exporting import interpret, v1
from oracle import floats, ints
from toco_py import ConversionError
from toco_py.frontend.tensorflow.files import sorted_table
from toco_py.frontend.tensorflow.files.find_checkpoint import open_checkpoint
from toco_py.frontend.tensorflow.files.tensors import TensorReader

VALUES = {
    "weights": floats(40, 30),
    "scalar": np.float32(3),
    "steps": ints(5, dtype=np.int64),
    "flags": ints(4) > 0,
    "half": floats(3, 3).astype(np.float16),
    "words": np.array([b"", b"one", b"x" * 300], object),
}
SLICED = floats(200, 9000 // 200)
SLICES = {"200 45 0,70:-": SLICED[:70], "200 45 70,130:0,5": SLICED[70:, :5], "200 45 70,130:5,40": SLICED[70:, 5:]}


def write(prefix, version=2, values=VALUES):
    names, specs = [*values, *["sliced"] * len(SLICES)], [""] * len(values) + list(SLICES)
    data = [*values.values(), *SLICES.values()]
    if version == 2:
        tf.raw_ops.SaveV2(prefix=str(prefix), tensor_names=names, shape_and_slices=specs, tensors=data)
    else:
        tf.raw_ops.SaveSlices(filename=str(prefix), tensor_names=names, shapes_and_slices=specs, data=data)
    return prefix


def assert_holds(prefix, values=VALUES):
    checkpoint = open_checkpoint(str(prefix), TensorReader())
    for key, want in (values | {"sliced": SLICED}).items():
        got = checkpoint.read(key)
        assert got.type == (want.dtype, want.shape)
        np.testing.assert_array_equal(got.value, want)
    return checkpoint


@pytest.mark.parametrize("version", [1, 2])
def test_types_and_slices(tmp_path, version):
    checkpoint = assert_holds(write(tmp_path / "model.ckpt", version))
    np.testing.assert_array_equal(checkpoint.read("sliced", "200 45 60,20:3,4").value, SLICED[60:80, 3:7])
    assert b"".join(checkpoint.read("sliced").constant.chunks()) == SLICED.tobytes()


def test_slices_that_start_far_into_a_tensor(tmp_path):
    value, cuts = ints(1_100_000, dtype=np.int8), [0, 63, 64, 8191, 8192, 1_048_576, 1_100_000]
    spans = list(zip(cuts, cuts[1:]))  # noqa: RUF007
    tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "c"),
        tensor_names=["v"] * len(spans),
        shape_and_slices=[f"{len(value)} {start},{end - start}" for start, end in spans],
        tensors=[value[start:end] for start, end in spans],
    )
    read = open_checkpoint(str(tmp_path), TensorReader()).read("v")
    assert b"".join(read.constant.chunks()) == value.tobytes()


def test_an_index_of_several_blocks(tmp_path):
    values = {f"{index:04}" + "/scope" * 200: np.float32(index) for index in range(300)}
    assert_holds(write(tmp_path / "c", values=values), values)
    assert (tmp_path / "c.index").stat().st_size > 1 << 18


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def snappy(data):
    """Greedy, and taking turns among the three ways to write a copy."""
    result, at, pending = varint(len(data)), 0, b""
    while at < len(data):
        start = data.rfind(data[at : at + 4], max(at - 2000, 0), at + 3) if at + 4 <= len(data) else -1
        if start < 0:
            pending, at = pending + data[at : at + 1], at + 1
        if pending and (start >= 0 or at == len(data)):
            size = len(pending) - 1
            result += (bytes([size << 2]) if size < 8 else struct.pack("<BH", 61 << 2, size)) + pending
            pending = b""
        if start >= 0:
            back = at - start
            copies = [
                bytes([back >> 8 << 5 | 1, back & 255]),
                struct.pack("<BH", 14, back),
                struct.pack("<BI", 15, back),
            ]
            result, at = result + copies[at % 3], at + 4
    return result


def write_index(path, records, compress=False):
    def block(entries):
        content = b"".join(b"\0" + varint(len(k)) + varint(len(v)) + k + v for k, v in entries) + struct.pack(
            "<II", 0, 1
        )
        content = snappy(content) + b"\1" if compress else content + b"\0"
        return content + struct.pack("<I", sorted_table.checksum(content))

    data, meta = block(records), block([])
    index = block([(b"\xff", b"\0" + varint(len(data) - 5))])
    handles = b"".join(map(varint, [len(data), len(meta) - 5, len(data + meta), len(index) - 5]))
    path.write_bytes(data + meta + index + handles.ljust(40, b"\0") + sorted_table.MAGIC)


def records_of(path):
    return [(key, bytes(value)) for key, value in sorted_table.entries(path.read_bytes(), None)]


def test_a_snappy_index(tmp_path):
    prefix = write(tmp_path / "c")
    write_index(tmp_path / "c.index", records_of(tmp_path / "c.index"), compress=True)
    np.testing.assert_array_equal(tf.train.load_variable(str(prefix), "weights"), VALUES["weights"])
    assert_holds(prefix)


def mutated(content, chance):
    content, at = bytearray(content), chance.randrange(len(content))
    kind = chance.randrange(4)
    if kind == 0:
        content[at] ^= 1 << chance.randrange(8)
    elif kind == 1:
        content[at : at + 4] = chance.randbytes(chance.randrange(9))
    elif kind == 2:
        content[-1 - at % min(len(content), 60)] = chance.choice([0, 1, 127, 128, 255])
    else:
        del content[at:]
    return bytes(content)


@pytest.mark.parametrize("name", ["c.index", "c.data-00000-of-00001", "c"])
def test_damage_never_becomes_wrong_weights(tmp_path, name, rounds=150):
    prefix, chance = write(tmp_path / "c", 1 if name == "c" else 2), random.Random(name)
    original, refused = (tmp_path / name).read_bytes(), 0
    for _ in range(rounds):
        (tmp_path / name).unlink()
        (tmp_path / name).write_bytes(mutated(original, chance))
        try:
            assert_holds(prefix)
        except ConversionError:
            refused += 1
    assert refused > rounds // 2


def test_nonsense_behind_valid_checksums_is_refused_or_read(tmp_path, rounds=300):
    prefix, chance = write(tmp_path / "c"), random.Random(0)
    original, refused = records_of(tmp_path / "c.index"), 0
    for _ in range(rounds):
        records, at = list(original), chance.randrange(len(original))
        records[at] = (records[at][0], mutated(records[at][1], chance))
        (tmp_path / "c.index").unlink()
        write_index(tmp_path / "c.index", records)
        try:
            checkpoint = open_checkpoint(str(prefix), TensorReader())
            for read in map(checkpoint.read, checkpoint.index):
                assert read.value.shape == read.shape
        except ConversionError:
            refused += 1
    assert refused > rounds // 2


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder as TensorFlow 1 training leaves it, and the model's result for ones."""
    folder = tmp_path_factory.mktemp("run")
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        kernel = v1.get_variable("kernel", [4, 3], use_resource=False)
        bias = v1.get_variable("bias", initializer=tf.zeros([3]), use_resource=True)
        y = tf.add(x @ kernel, bias, "y")
        (folder / "bare.pb").write_bytes(graph.as_graph_def().SerializeToString())
        train = v1.train.AdamOptimizer(0.1).minimize(tf.reduce_sum((y - v1.placeholder_with_default(1.0, [])) ** 2))
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver()
        for step in (1, 2):
            session.run(train, {x: floats(2, 4)})
            saver.save(session, str(folder / "model.ckpt"), step)
        (folder / "old").mkdir()
        v1.train.Saver(write_version=1).save(session, str(folder / "old" / "slim.ckpt"))
        tf.io.write_graph(graph, str(folder), "graph.pbtxt")
        return folder, session.run(y, {x: np.ones((1, 4))})


@pytest.mark.parametrize(
    ("graph", "checkpoint"),
    [
        ("model.ckpt-2.meta", "model.ckpt-2"),
        ("model.ckpt-1.meta", "model.ckpt-2.index"),
        ("graph.pbtxt", "model.ckpt-2.data-00000-of-00001"),
        ("bare.pb", "."),
        ("bare.pb", "old/slim.ckpt"),
    ],
)
def test_a_graph_with_its_checkpoint(trained, graph, checkpoint):
    folder, want = trained
    result = toco_py.convert(folder / graph, checkpoint=folder / checkpoint, output_arrays=["y"])
    np.testing.assert_allclose(interpret(result, np.ones((1, 4)))[0], want, 1e-5)


@pytest.mark.parametrize("output", ["y", "bias/Read/ReadVariableOp"])
def test_an_unfrozen_graph_is_refused_even_if_its_initialisers_are_constant(trained, output):
    with pytest.raises(ConversionError, match=r"not frozen.*--checkpoint"):
        toco_py.convert(trained[0] / "model.ckpt-2.meta", output_arrays=[output])


@pytest.mark.parametrize(
    ("values", "message"),
    [({"kernel": floats(4, 3), "biass": floats(3)}, "biass"), ({"kernel": floats(3, 4)}, r"\[4, 3\].*\[3, 4\]")],
)
def test_another_models_checkpoint_is_refused(trained, tmp_path, values, message):
    with pytest.raises(ConversionError, match=message):
        toco_py.convert(trained[0] / "bare.pb", checkpoint=write(tmp_path / "c", values=values))


def test_an_object_checkpoint_is_matched_by_its_variables_names(trained, tmp_path):
    kernel, bias = tf.Variable(floats(4, 3), name="kernel"), tf.Variable(floats(3), name="bias")
    prefix = tf.train.Checkpoint(layer=[bias, kernel]).save(str(tmp_path / "c"))
    result = toco_py.convert(trained[0] / "bare.pb", checkpoint=prefix)
    np.testing.assert_allclose(interpret(result, np.eye(4))[0], kernel + bias, 1e-5)


def test_mistaken_paths(trained, tmp_path):
    folder = trained[0]
    with pytest.raises(ConversionError, match=r"no checkpoint.*model\.ckpt-2"):
        toco_py.convert(folder / "bare.pb", checkpoint=folder / "model.ckpt")
    with pytest.raises(ConversionError, match="part of a checkpoint"):
        toco_py.convert(folder / "model.ckpt-2.index")
    shutil.copy(folder / "model.ckpt-2.index", tmp_path)
    with pytest.raises(ConversionError, match="data-00000-of-00001"):
        toco_py.convert(folder / "bare.pb", checkpoint=tmp_path)
    (tmp_path / "model.ckpt-2.data-00000-of-00001").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ConversionError, match="LFS"):
        toco_py.convert(folder / "bare.pb", checkpoint=tmp_path)
