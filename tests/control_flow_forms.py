"""The three ways in which TensorFlow writes conditionals and loops."""

import contextlib

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.framework import convert_to_constants

from oracle import Case

FORMS = ("v1", "v2", "lowered")


@contextlib.contextmanager
def version_1():
    tf.compat.v1.disable_control_flow_v2()
    try:
        yield
    finally:
        tf.compat.v1.enable_control_flow_v2()


def case_in(form, function, *inputs, shapes=None):
    with version_1() if form == "v1" else contextlib.nullcontext():
        case = Case(function, *inputs, shapes=shapes)
    if form == "lowered":
        with case.graph.as_default():
            for name in case.output_names:
                case.graph.add_to_collection("train_op", case.graph.get_operation_by_name(name))
            exported = tf.compat.v1.train.export_meta_graph(graph=case.graph)
        config = config_pb2.ConfigProto()
        options = config.graph_options.rewrite_options
        options.min_graph_nodes = -1
        options.optimizers.append("function")
        case.data = convert_to_constants.tf_optimizer.OptimizeGraph(config, exported).SerializeToString()
    return case


def edited(case, change):
    graph = tf.compat.v1.GraphDef.FromString(case.data)
    change(graph)
    case.data = graph.SerializeToString()
    return case
