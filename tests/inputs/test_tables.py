"""Lookup tables."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import toco_py
from inputs.exporting import check_saved, graph_bytes, interpret, save_function, save_v1, session_results, v1
from oracle import assert_close, check, floats, op_names, run
from toco_py import ConversionError

WORDS = np.array([b"cat", b"", "é".encode(), b"dog", b"other"])
KEYS = {"string": WORDS, "near": np.int64([7, -2, 3, 0, 5]), "far": np.int64([2**40, -9, 3, 2**62, -(2**62)])}
VALUES = {"string": WORDS[::-1], "int64": np.int64([5, 2**40, 7, 8, -1]), "float": np.float32([0.5, 1, 2, 3, 4])}


def static(keys, values, default):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def test_every_kind_of_key_and_value(tmp_path):
    pairs = itertools.product(KEYS, VALUES)
    tables = {f"{k} {v}": static(KEYS[k][:4], VALUES[v][:4], VALUES[v][4]) for k, v in pairs}
    tables["int32"] = static(np.int32([4, 7]), np.int32([1, 2]), -1)

    def model(string, near, far):
        keys = {"string": string, "near": near, "far": far, "int32": tf.cast(near, tf.int32)}
        found = {name.replace(" ", "_"): table.lookup(keys[name.split()[0]]) for name, table in tables.items()}
        return found | {"size": tables["int32"].size()}

    specs = [tf.TensorSpec([None, None], tf.as_dtype(keys.dtype), name) for name, keys in KEYS.items()]
    folder = save_function(tmp_path / "m", model, *specs, tables=list(tables.values()))
    feeds = [{name: keys[order] for name, keys in KEYS.items()} for order in ([[4, 0, 1], [2, 3, 3]], [[1]])]
    assert "HashLookup" in op_names(check_saved(folder, *feeds))


def test_a_table_beside_state_and_in_a_loop(tmp_path):
    table, total = static(WORDS, VALUES["int64"], 0), tf.Variable(1, dtype=tf.int64)

    def model(words):
        return total.assign_add(
            tf.reduce_sum(
                tf.map_fn(lambda i: table.lookup(words[i]), tf.range(tf.size(words)), fn_output_signature=tf.int64)
            )
        )

    folder = save_function(tmp_path / "m", model, tf.TensorSpec([None], tf.string, "words"), all=[table, total])
    check_saved(folder, {"words": WORDS}, {"words": WORDS[2:]})


@pytest.mark.parametrize("row", [(), (2,)])
def test_a_mutable_table_comes_from_the_checkpoint(tmp_path, row):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, floats(*row))
    table.insert(WORDS[:2], floats(2, *row))
    spec = tf.TensorSpec([None], tf.string, "words")
    check_saved(save_function(tmp_path / "m", lambda words: table.lookup(words), spec, table=table), {"words": WORDS})


TABLES = {
    "scalars": lambda: tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.5),
    "rows": lambda: tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [1.0, 2.0]),
    "dense": lambda: tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, [1.0, 2.0], -1, -2, 8),
}
CHANGES = [
    {"new": np.int64(new), "old": np.int64(old)}
    for new, old in [([3, 9, 3], []), ([9, 2**40], [3, 8]), ([], [7, 9, 2**40, 4]), ([4, 3], [9]), ([3], [])]
]


@pytest.mark.parametrize("is_filled", [False, True])
@pytest.mark.parametrize("kind", TABLES)
def test_a_table_changes_from_call_to_call(tmp_path, kind, is_filled):
    table = TABLES[kind]()
    if is_filled:
        table.insert(np.int64([7, 4]), table.lookup(np.int64([7, 4])) * 5)

    def model(new, old):
        before = table.lookup(new)
        table.insert(new, tf.cumsum(before))
        table.remove(old)
        return table.lookup(tf.concat([new, old, [4, 9]], 0)), table.size()

    specs = [tf.TensorSpec([None], tf.int64, name) for name in CHANGES[0]]
    folder = save_function(tmp_path / "m", model, *specs, table=table)
    check_saved(folder, *CHANGES)
    feeds = [{name: keys % 1000 for name, keys in feed.items()} for feed in CHANGES]
    results = run(toco_py.convert(folder, output_format="OPENVINO"), "openvino", [list(f.values()) for f in feeds])
    for got, want in zip(results, session_results(folder, feeds), strict=True):
        assert_close(got[0], want["output_0"])


def test_every_spelling_of_a_table_that_changes():
    raw, kinds = tf.raw_ops, {"key_dtype": tf.int64, "value_dtype": tf.float32}

    def model(keys, values):
        results = []
        dense = {"empty_key": np.int64(-1), "initial_num_buckets": 8, "value_dtype": tf.float32}
        for version, rows, handle in [
            ("", values, raw.MutableHashTable(**kinds)),
            ("V2", values, raw.AnonymousMutableHashTable(**kinds)),
            ("V2", values[:, None], raw.AnonymousMutableHashTableOfTensors(value_shape=[1], **kinds)),
            ("V2", values, raw.AnonymousMutableDenseHashTable(deleted_key=np.int64(-2), **dense)),
        ]:
            insert, find, export, fill = (
                getattr(raw, f"LookupTable{verb}{version}") for verb in ("Insert", "Find", "Export", "Import")
            )
            is_dense = "Dense" in handle.op.type
            first = (insert if is_dense else fill)(table_handle=handle, keys=keys, values=rows)
            with tf.control_dependencies([first]):
                second = insert(table_handle=handle, keys=keys + 1, values=rows * 2)
            with tf.control_dependencies([second]):
                results.append(find(table_handle=handle, keys=keys, default_value=rows[0] * 0))
                if not is_dense:
                    results += [tf.sort(x, 0) for x in export(table_handle=handle, Tkeys=tf.int64, Tvalues=tf.float32)]
        return results

    check(model, np.int64([5, 2, 1]), floats(3))


def test_a_table_of_strings_cannot_change():
    def model(words):
        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        with tf.control_dependencies([table.insert(words, table.lookup(words) + 1)]):
            return table.size()

    with pytest.raises(ConversionError, match="table of strings cannot change"):
        check(model, WORDS)


def from_file(path):
    ids = tf.lookup.TextFileInitializer(str(path), tf.string, 0, tf.int64, -1, delimiter=",", value_index_offset=2)
    weights = tf.lookup.TextFileInitializer(str(path), tf.string, 0, tf.float32, 1, delimiter=",")
    return [tf.lookup.StaticHashTable(ids, -1), tf.lookup.StaticHashTable(weights, 0.0)]


@pytest.mark.parametrize("version", [1, 2])
def test_tables_from_assets(tmp_path, version):
    (path := tmp_path / "vocabulary.txt").write_bytes("dog,0.5\r\né,1e3\r\ncat,2".encode())

    def build():
        words = v1.placeholder(tf.string, [None])
        return {"words": words}, {str(at): table.lookup(words) for at, table in enumerate(from_file(path))}

    if version == 1:
        folder = save_v1(tmp_path / "m", build)
    else:
        tables, spec = from_file(path), tf.TensorSpec([None], tf.string, "words")
        folder = save_function(tmp_path / "m", lambda words: [t.lookup(words) for t in tables], spec, tables=tables)
    path.rename(outside := tmp_path / "outside.txt")
    check_saved(folder, {"words": WORDS})
    (asset := folder / "assets" / path.name).unlink()
    with pytest.raises(ConversionError, match=r"vocabulary\.txt"):
        toco_py.convert(folder)
    asset.symlink_to(outside)
    with pytest.raises(ConversionError, match="outside the model's folder"):
        toco_py.convert(folder)


@pytest.mark.parametrize(
    ("key", "value"), [(tf.int32, tf.int32), (tf.int32, tf.float32), (tf.int64, tf.int32), (tf.int64, tf.int64)]
)
def test_the_offset_applies_to_int32_columns(tmp_path, key, value):
    (tmp_path / "pairs.txt").write_text("1,10\n2,20\n4,40\n")
    pairs = tf.lookup.TextFileInitializer(
        str(tmp_path / "pairs.txt"), key, 0, value, 1, delimiter=",", value_index_offset=3
    )
    table = tf.lookup.StaticHashTable(pairs, -1)
    folder = save_function(tmp_path / "saved", lambda x: table.lookup(x), tf.TensorSpec([9], key, "x"), table=table)
    check_saved(folder, {"x": np.arange(9, dtype=key.as_numpy_dtype)})


def test_a_frozen_graph_reads_its_file_only_from_its_own_folder(tmp_path):
    (path := tmp_path / "vocabulary.txt").write_text("dog,1\ncat,2\n")
    (tmp_path / "model").mkdir()
    model = tmp_path / "model" / "graph.pb"
    model.write_bytes(graph_bytes(lambda: from_file(path)[0].lookup(v1.placeholder(tf.string, [5]))))
    with pytest.raises(ConversionError, match=r"vocabulary\.txt"):
        toco_py.convert(model)
    path.rename(model.parent / path.name)
    assert interpret(toco_py.convert(model), WORDS)[0].tolist() == [3, -1, -1, 2, -1]


@pytest.mark.parametrize(
    ("create", "fill"),
    [
        ("HashTable", "InitializeTable"),
        ("HashTable", "InitializeTableFromTextFile"),
        ("MutableHashTable", "LookupTableImport"),
        ("MutableHashTableOfTensors", "LookupTableImport"),
        ("HashTableV2", "InitializeTableV2"),
        ("AnonymousHashTable", "InitializeTableV2"),
    ],
)
def test_every_generation_of_operators(tmp_path, create, fill):
    raw, version = tf.raw_ops, "V2" if fill.endswith("V2") else ""
    row = {"value_shape": [2]} if create.endswith("Tensors") else {}
    values = np.int64([[1, 2], [3, 4], [5, 6]] if row else [1, 3, 5])
    (path := tmp_path / "words.txt").write_text("dog\ncat\n")

    def build():
        table = getattr(raw, create)(key_dtype=tf.string, value_dtype=tf.int64, **row)
        if fill.endswith("File"):
            v1.add_to_collection(v1.GraphKeys.ASSET_FILEPATHS, name := tf.constant(str(path)))
            filled = getattr(raw, fill)(table_handle=table, filename=name, key_index=-2, value_index=-1)
        else:
            filled = getattr(raw, fill)(table_handle=table, keys=WORDS[:2], values=values[:2])
        lasts = create != "AnonymousHashTable"
        if lasts:
            v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, filled)
        words = v1.placeholder(tf.string, [5])
        with tf.control_dependencies([] if lasts else [filled]):
            found = getattr(raw, f"LookupTableFind{version}")(table_handle=table, keys=words, default_value=values[2])
            size = getattr(raw, f"LookupTableSize{version}")(table_handle=table)
        return {"words": words}, {"found": found, "size": size}

    check_saved(save_v1(tmp_path / "m", build), {"words": WORDS})


def test_a_large_table_of_scattered_integers():
    keys = np.random.default_rng(0).choice(10**9, 500, replace=False)

    def model(x):
        table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, np.float32(range(500))), -1)
        with tf.control_dependencies([table.initializer]):
            return table.lookup(x)

    check(model, np.concatenate([keys, keys + 1, [-1, 10**10]]))
