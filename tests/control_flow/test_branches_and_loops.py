import numpy as np
import pytest
import tensorflow as tf

import toco_py
from control_flow_forms import FORMS, case_in, edited
from oracle import Case, floats, op_names, run

each_form = pytest.mark.parametrize("form", FORMS)
ROWS = tf.TensorShape([None, 2])


def unsupported(x):
    return tf.py_function(lambda value: value, [x], x.dtype)


@each_form
def test_the_forms_differ(form):
    case = case_in(form, lambda x, p: tf.cond(p, lambda: x + 1, lambda: -x), floats(2), True)
    assert any(node.op == "Switch" for node in tf.compat.v1.GraphDef.FromString(case.data).node) == (form != "v2")
    assert op_names(case.check([floats(2), False])).count("If") == 1


@each_form
def test_a_branch_returns_inputs_constants_shapes_and_repeats(form):
    def function(x, p):
        def then_branch():
            y = x * 2
            return y, y, x, tf.shape(x), tf.reshape(y, [-1])

        return tf.cond(p, then_branch, lambda: (x, -x, tf.ones([2, 2]), tf.constant([7, 8]), tf.ones([4])))

    for shape in ([2, 2], [None, 2]):
        case_in(form, function, floats(2, 2), True, shapes=[shape, []]).check([floats(2, 2, seed=1), False])


@each_form
def test_a_branch_that_is_not_taken_does_not_fail(form):
    def function(x):
        return tf.cond(tf.size(x) > 5, lambda: tf.reshape(x, [2, 3])[1] + tf.gather(x, 5), lambda: x)

    case_in(form, function, floats(6), shapes=[[None]]).check([floats(2)], [floats(0)])


def test_a_branch_that_cannot_fit_the_given_shapes_fails_only_when_taken():
    def function(x, p):
        return tf.cond(p, lambda: tf.reshape(x, [2, 3])[1], lambda: x)

    case = Case(function, floats(4), False, shapes=[[None], []])
    result = case.check(input_shapes=[[4], []])
    with pytest.raises(RuntimeError, match="GATHER"):
        run(result, "plain", [[floats(4), np.array(True)]])


@each_form
def test_a_default_flag_drops_the_dead_branch_and_what_only_it_reads(form):
    def function(x):
        training = tf.compat.v1.placeholder_with_default(False, [])
        labels = unsupported(tf.compat.v1.placeholder_with_default(x, [3]))
        return tf.cond(training, lambda: unsupported(x) + labels, lambda: tf.abs(x))

    assert op_names(case_in(form, function, floats(3)).check()) == ["Abs"]


@pytest.mark.parametrize("form", FORMS[:2])
def test_an_unsupported_operator_in_a_live_branch_is_named(form):
    case = case_in(form, lambda x, p: tf.cond(p, lambda: unsupported(x), lambda: x), floats(3), True)
    with pytest.raises(toco_py.ConversionError, match=r"unsupported operators: EagerPyFunc \(node 'cond/"):
        case.convert()


@each_form
def test_case_takes_the_last_branch_for_an_index_out_of_range(form):
    def function(x, index):
        return tf.switch_case(index, [lambda k=k: x + float(k) for k in range(5)])

    case_in(form, function, floats(2), np.int32(0)).check(*([floats(2), np.int32(k)] for k in range(-2, 7)))


@pytest.mark.parametrize("predicate", [np.float32(0), np.int32(3), floats(0), np.zeros(2, np.float32)])
def test_if_takes_any_tensor_as_its_predicate(predicate):
    branches = [tf.function(f).get_concrete_function(tf.TensorSpec([2])) for f in (lambda x: x + 1, lambda x: -x)]

    def function(p, x):
        return tf.raw_ops.If(cond=p, input=[x], Tout=[tf.float32], then_branch=branches[0], else_branch=branches[1])

    Case(function, predicate, floats(2), shapes=[[None] * predicate.ndim, [2]]).check()


@each_form
def test_loop_variables_may_trade_places(form):
    def function(x, y, z, n):
        return tf.while_loop(lambda i, *_: i < n, lambda i, a, b, c: (i + 1, b, c + a, a), [0, x, y, z])

    inputs = [floats(3, seed=seed) for seed in range(3)]
    case_in(form, function, *inputs, np.int32(5)).check([*inputs, np.int32(0)], [*inputs, np.int32(1)])


@each_form
def test_a_variable_grows_from_no_rows(form):
    def function(x, n):
        invariants = [tf.TensorShape([]), ROWS]
        return tf.while_loop(
            lambda i, _: i < n, lambda i, rows: (i + 1, tf.concat([rows, x], 0)), [0, tf.zeros([0, 2])], invariants
        )

    case_in(form, function, floats(1, 2), np.int32(3)).check(*([floats(1, 2), np.int32(n)] for n in (0, 1, 2)))


@each_form
@pytest.mark.parametrize(("trips", "loops"), [(0, 0), (1, 0), (2, 1)])
def test_a_loop_of_one_trip_or_none_is_inlined(form, trips, loops):
    def function(x):
        return tf.while_loop(lambda i, _: i < trips, lambda i, y: (i + 1, tf.sin(y)), [0, x])[1]

    assert op_names(case_in(form, function, floats(3)).check()).count("While") == loops


@each_form
def test_unread_variables_and_assertions_go(form):
    def function(x, n):
        def body(i, y, z):
            with tf.control_dependencies([tf.Assert(tf.reduce_all(tf.exp(y) > 0), [y])]):
                return i + 1, tf.sin(y), tf.cos(unsupported(z)) + tf.reshape(tf.tanh(y), [3])

        return tf.while_loop(lambda i, *_: i < n, body, [0, x, x], [tf.TensorShape([]), x.shape, tf.TensorShape(None)])[
            1
        ]

    names = op_names(case_in(form, function, floats(3), np.int32(3)).check())
    assert "Sin" in names and not {"Cos", "Tanh", "Exp"} & set(names)


def test_version_1_is_recovered_without_names_and_in_any_order():
    def function(x, n):
        def body(i, y):
            inner = tf.while_loop(lambda j, _: j < i, lambda j, z: (j + 1, z * 0.5 + x), [0, y])[1]
            return i + 1, tf.cond(i % 2 > 0, lambda: inner, lambda: tf.constant([1.0, 2.0]))

        return tf.cond(n > 1, lambda: tf.while_loop(lambda i, _: i < n, body, [0, x])[1], lambda: x)

    def scramble(graph):
        names = {node.name: f"n{k}" for k, node in enumerate(graph.node) if node.name[:2] not in ("in", "ou")}
        for node in graph.node:
            node.name = names.get(node.name, node.name)
            node.op = f"Ref{node.op}" if node.op in ("Switch", "Merge", "Enter", "Exit", "NextIteration") else node.op
            for at, text in enumerate(node.input):
                name = text.lstrip("^").partition(":")[0]
                node.input[at] = text.replace(name, names.get(name, name), 1)
        graph.node.reverse()

    case = edited(case_in("v1", function, floats(2), np.int32(4)), scramble)
    case.check([floats(2), np.int32(1)], [floats(2), np.int32(3)])


def test_a_merge_joins_several_predicates_and_tells_which_input_came():
    def function(x, p, q):
        no, yes = tf.raw_ops.Switch(data=x, pred=p)
        second_no, second_yes = tf.raw_ops.Switch(data=yes, pred=q)
        return tuple(tf.raw_ops.Merge(inputs=[no + 1, second_no * 2, tf.sin(second_yes)]))

    feeds = [[floats(2), p, q] for p in (False, True) for q in (False, True)]
    Case(function, *feeds[0]).check(*feeds[1:])


def test_two_conditionals_that_share_a_node_and_follow_each_other():
    def function(x, p):
        no, yes = tf.raw_ops.Switch(data=x, pred=p)
        shared = tf.sin(yes)
        first = tf.raw_ops.Merge(inputs=[no, shared])[0]
        again_no, again_yes = tf.raw_ops.Switch(data=first * 3, pred=p)
        return tf.raw_ops.Merge(inputs=[again_no, again_yes + shared])[0]

    Case(function, floats(2), True).check([floats(2), False])


def test_a_switch_without_a_merge():
    def function(x):
        return tf.raw_ops.Switch(data=x, pred=True)

    case = Case(function, floats(2))
    with pytest.raises(toco_py.ConversionError, match="never picks the output that is read"):
        case.convert()
    del case.output_names[0]
    case.check()


def test_what_a_gradient_left_in_a_loop_and_a_conditional_goes():
    def function(x, n):
        def body(i, y):
            return i + 1, tf.cond(i > 0, lambda: tf.sin(y) * y, lambda: tf.tanh(y * y))

        y = tf.while_loop(lambda i, _: i < n, body, [0, x])[1]
        tf.gradients(y, x)
        return y

    case = Case(function, floats(3), np.int32(3))
    assert b"OptionalFromValue" in case.data
    assert "Concat" not in op_names(case.check())


def test_a_tensor_inside_a_loop_is_no_output():
    case = case_in("v1", lambda x: tf.while_loop(lambda y: y < 9, lambda y: [tf.square(y)], [x]), np.float32(2))
    case.output_names = ["while/Square"]
    with pytest.raises(toco_py.ConversionError, match="inside a loop"):
        case.convert()


def test_branches_of_different_ranks_are_refused():
    case = case_in("v1", lambda x, p: tf.cond(p, lambda: x, lambda: x[0]), floats(2), True)
    with pytest.raises(toco_py.ConversionError, match=r"cond/Merge.* either float32\[2\] or float32\[\]"):
        case.convert()


@each_form
def test_a_variable_may_gain_its_rank_on_a_first_trip_that_is_certain(form):
    def function(x):
        invariants = [tf.TensorShape([]), tf.TensorShape(None)]
        return tf.while_loop(lambda i, _: i < 3, lambda i, total: (i + 1, total * 2 + x), [0, 0.0], invariants)

    case_in(form, function, floats(2, 3)).check()


@each_form
def test_branches_of_constants_whose_predicate_only_control_edges_lead_from(form):
    def function(x):
        def body(i, total):
            return i + 1, total + tf.cond(x[i] > 0, lambda: 1.0, lambda: tf.cond(x[i] > -1, lambda: 2.0, lambda: 4.0))

        return tf.while_loop(lambda i, _: i < 3, body, [0, 0.0])[1]

    case_in(form, function, np.float32([1, -0.5, -3])).check([np.float32([1, 1, -3])])


def test_a_branch_returns_a_constant_too_large_to_fold():
    def function(x, p):
        large = tf.cond(p, lambda: tf.tile(floats(1, 4), [300_000, 1]), lambda: tf.tile(x, [300_000, 1]))
        return large[-2:]

    Case(function, floats(1, 4, seed=1), True).check([floats(1, 4, seed=1), False], [floats(1, 4), True])


@each_form
def test_a_loop_may_fill_a_string_variable_from_an_input(form):
    def function(trips, text):
        return tf.while_loop(lambda i, _: i < trips, lambda i, _: (i + 1, text), [0, tf.constant([b"", b"none"])])[1]

    text = np.array([b"first", b"second"], object)
    case_in(form, function, np.int32(2), text).check([np.int32(0), text], [np.int32(3), text])
