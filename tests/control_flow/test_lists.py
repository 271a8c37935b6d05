import numpy as np
import pytest
import tensorflow as tf

import toco_py
from control_flow_forms import FORMS, case_in
from oracle import Case, check, floats, ints, op_names

both_kinds = pytest.mark.parametrize("form", FORMS[:2])
raw = tf.raw_ops


@both_kinds
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, np.bool_, np.float64])
def test_map_over_any_number_of_rows(form, dtype):
    def rows(count):
        return ints(count, 2, low=0).astype(dtype)

    def function(x):
        return tf.map_fn(lambda row: row[::-1], x)

    case_in(form, function, rows(3), shapes=[[None, 2]]).check([rows(0)], [rows(1)], [rows(40)])


@both_kinds
@pytest.mark.parametrize("reverse", [False, True])
def test_a_long_scan_writes_in_blocks(form, reverse):
    def function(x):
        return tf.scan(lambda total, row: (total[0] * 0.5 + row, -row), x, (x[0], x[0]), reverse=reverse)

    feeds = [[floats(steps, batch, 3)] for steps, batch in [(1, 2), (31, 1), (32, 0), (33, 2), (64, 1), (1200, 2)]]
    result = case_in(form, function, *feeds[0], shapes=[[None, None, 3]]).check(*feeds[1:])
    assert op_names(result).count("While") == 2


@both_kinds
def test_a_loop_that_starts_late_and_stops_early_leaves_zeros(form):
    def function(x, first, last):
        items = tf.TensorArray(tf.float32, 100, element_shape=[128])
        body = lambda i, items: (i + 1, items.write(i, x * tf.cast(i, tf.float32)))  # noqa: E731
        return tf.while_loop(lambda i, _: i < last, body, [first, items])[1].stack()

    feeds = [[floats(128), np.int32(first), np.int32(last)] for first, last in [(5, 71), (90, 100), (3, 3)]]
    case_in(form, function, *feeds[0]).check(*feeds[1:])


@both_kinds
def test_a_batch_of_one_leaves_no_loop_and_static_shapes(form):
    def function(images):
        return tf.map_fn(lambda image: tf.compat.v1.image.resize_bilinear(image[None], [4, 4])[0], images)

    for batch, loops in ((1, 0), (None, 1)):
        result = case_in(form, function, floats(1, 5, 7, 3), shapes=[[batch, None, None, 3]]).check()
        assert result.imported[0].graph.outputs[0].shape[1:] == (4, 4, 3)
        assert [type(o.op).__name__ for o in result.imported[0].graph.walk()].count("While") == loops


@both_kinds
def test_elements_whose_size_only_the_loop_knows(form):
    def function(x, n):
        return tf.map_fn(lambda row: row[: n + tf.cast(row[0] * 0, tf.int32)], x, infer_shape=False)

    case_in(form, function, floats(3, 5), np.int32(2)).check([floats(3, 5), np.int32(0)], [floats(3, 5), np.int32(5)])


@both_kinds
def test_a_list_grows_in_a_branch_of_a_loop(form):
    def function(x):
        def body(i, items):
            return i + 1, tf.cond(x[i, 0] > 0, lambda: items.write(items.size(), x[i]), lambda: items)

        empty = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[2])
        items = tf.while_loop(lambda i, _: i < tf.shape(x)[0], body, [0, empty])[1]
        return items.stack(), items.size()

    case_in(form, function, floats(9, 2), shapes=[[None, 2]]).check([-np.ones((2, 2), np.float32)], [floats(0, 2)])


@both_kinds
def test_a_loop_reads_what_it_wrote(form):
    def function(x, n):
        items = tf.TensorArray(tf.float32, n + 2, clear_after_read=False).write(0, x).write(1, x)
        body = lambda i, items: (i + 1, items.write(i + 2, items.read(i) + items.read(i + 1)))  # noqa: E731
        return tf.while_loop(lambda i, _: i < n, body, [0, items])[1].stack()

    case_in(form, function, floats(2), np.int32(5)).check([floats(2), np.int32(0)])


@both_kinds
def test_split_read_and_concat(form):
    def function(x, lengths):
        items = tf.TensorArray(tf.float32, 3, infer_shape=False, clear_after_read=False).split(x, lengths)
        even = tf.TensorArray(tf.float32, 3, infer_shape=False).split(x, [2, 2, 2])
        return items.read(1), items.concat(), items.gather([2]), even.stack()

    case_in(form, function, floats(6, 2), np.array([1, 3, 2])).check([floats(6, 2), np.array([6, 0, 0])])


@both_kinds
def test_scatter_and_gather(form):
    def function(x, indices):
        items = tf.TensorArray(tf.float32, 5, element_shape=[2], clear_after_read=False)
        items = items.write(1, x[0] * 2).scatter(indices, x)
        return items.stack(), items.gather(indices[::-1])

    case_in(form, function, floats(3, 2), np.array([4, 0, 2], np.int32)).check()


@both_kinds
def test_elements_of_different_static_shapes(form):
    def function(x, index):
        items = tf.TensorArray(tf.float32, 2, infer_shape=False, clear_after_read=False).write(0, x).write(1, x[:1, :2])
        return items.read(index)

    case_in(form, function, floats(2, 3), np.int32(0)).check([floats(2, 3), np.int32(1)])


def test_push_pop_resize_and_join():
    kind = {"element_dtype": tf.float32}

    def function(x, n):
        items = raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, **kind)
        body = lambda i, items: (i + 1, raw.TensorListPushBack(input_handle=items, tensor=x * tf.cast(i, x.dtype)))  # noqa: E731
        items = tf.while_loop(lambda i, _: i < n, body, [0, items])[1]
        shorter, last = raw.TensorListPopBack(input_handle=items, element_shape=-1, **kind)
        lists = [shorter, raw.TensorListConcatLists(input_a=items, input_b=shorter, **kind)]
        lists += [raw.TensorListResize(input_handle=items, size=size) for size in (1, 6)]
        stacks = [raw.TensorListStack(input_handle=items, element_shape=[2], **kind) for items in lists]
        return last, raw.TensorListLength(input_handle=shorter), stacks

    check(function, floats(2), np.int32(4), also=[[floats(2), np.int32(1)]])


def test_the_last_of_equal_scatter_indices_wins():
    def function(x, indices):
        items = raw.TensorListScatterV2(tensor=x, indices=indices, element_shape=[2], num_elements=-1)
        return raw.TensorListStack(input_handle=items, element_shape=[2], element_dtype=tf.float32)

    check(function, floats(3, 2), np.array([3, 1, 3], np.int32))


def test_version_2_tensor_arrays_whose_flow_is_a_plain_number():
    def function(x):
        handle = raw.TensorArrayV3(size=3, dtype=tf.float32)[0]

        def body(i, flow):
            return i + 1, raw.TensorArrayWriteV3(handle=handle, index=i, value=x[i] * 2, flow_in=flow)

        flow = tf.while_loop(lambda i, _: i < 3, body, [0, 0.0])[1]
        return raw.TensorArrayGatherV3(handle=handle, indices=[2, 0], flow_in=flow, dtype=tf.float32)

    case = case_in("v1", function, floats(3, 2))
    case.check()
    graph = tf.compat.v1.GraphDef.FromString(case.data)
    for node in graph.node:
        node.op = node.op.replace("V3", "V2")
    case.data = graph.SerializeToString()
    case.check()


def test_a_write_that_only_a_control_edge_orders_is_refused():
    def function(x):
        items = tf.TensorArray(tf.float32, 2, element_shape=[2])
        with tf.control_dependencies([items.write(0, x).flow]):
            return items.write(1, -x).stack()

    with pytest.raises(toco_py.ConversionError, match="flow"):
        case_in("v1", function, floats(2)).convert()


def test_a_list_is_no_output():
    with pytest.raises(toco_py.ConversionError, match=r"'out0' is a list of float32\[3\], not a tensor"):
        Case(lambda x: raw.TensorListFromTensor(tensor=x, element_shape=[3]), floats(2, 3)).convert()


@both_kinds
def test_a_fed_state_with_its_own_open_batch_keeps_the_list_dense(form):
    def function(xs, state):
        return tf.scan(lambda h, x: tf.tanh(h + x), xs, state)

    case = case_in(form, function, floats(40, 2, 3), floats(2, 3), shapes=[[None, None, 3], [None, 3]])
    names = op_names(case.check([floats(1, 1, 3), floats(1, 3)], [floats(3, 4, 3), floats(4, 3)]))
    assert names.count("While") == 2


def test_branches_that_make_lists_of_their_own():
    def function(x, p):
        def listed(rows):
            return raw.TensorListReserve(element_shape=tf.shape(rows), num_elements=2, element_dtype=tf.float32)

        items = tf.cond(p, lambda: listed(x[1:]), lambda: listed(x[2:]))
        items = raw.TensorListSetItem(input_handle=items, index=1, item=tf.cond(p, lambda: x[1:], lambda: x[2:]))
        return raw.TensorListStack(input_handle=items, element_shape=-1, element_dtype=tf.float32)

    check(function, floats(4), True, shapes=[[None], []], also=[[floats(5), False]])


def concatenated_with_a_gap(x, y, leading_dims=()):
    items = raw.TensorListReserve(element_shape=[-1, 2], num_elements=3, element_dtype=tf.float32)
    for index, item in ((0, x), (2, y)):
        items = raw.TensorListSetItem(input_handle=items, index=index, item=item)
    return raw.TensorListConcatV2(
        input_handle=items, element_shape=[-1, 2], leading_dims=np.int64(leading_dims), element_dtype=tf.float32
    )


def test_an_unwritten_element_is_concatenated_as_zeros_of_the_common_size():
    check(concatenated_with_a_gap, floats(3, 2), floats(3, 2, seed=1), shapes=[[None, 2]] * 2)


def test_unwritten_elements_with_sizes_of_their_own_are_refused():
    case = Case(lambda x: concatenated_with_a_gap(x, x, [3, 1, 3]), floats(3, 2))
    with pytest.raises(toco_py.ConversionError, match="leading_dims"):
        case.convert()
