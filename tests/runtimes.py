"""Runs written files in LiteRT and OpenVINO, in a child process: their kernels abort on some bad models."""

import os
import pickle
import subprocess
import sys
import traceback

import numpy as np

_child = None


def run(runtime, path, feeds, signature=None):
    """The outputs, in order, for each list of inputs. `runtime` is "xnnpack", "plain" or "openvino"."""
    global _child
    if _child is None or _child.poll() is not None:
        environment = os.environ | {"CI": "true"}  # turns OpenVINO's usage reporting off
        _child = subprocess.Popen(
            [sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )
    pickle.dump((runtime, str(path), feeds, signature), _child.stdin)
    _child.stdin.flush()
    try:
        result = pickle.load(_child.stdout)
    except EOFError:
        raise RuntimeError(f"{runtime} crashed with status {_child.wait()}") from None
    if isinstance(result, str):
        raise RuntimeError(f"{runtime} failed: {result}")
    return result


def _litert(runtime, path, feeds, signature):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.AUTO if runtime == "xnnpack" else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_path=path, experimental_op_resolver_type=kernels)
    for feed in feeds:
        if signature:  # inputs and outputs by name
            yield interpreter.get_signature_runner(signature)(**feed)
            continue
        details = interpreter.get_input_details()
        for detail, value in zip(details, feed, strict=True):
            interpreter.resize_tensor_input(detail["index"], np.shape(value), strict=True)
        interpreter.allocate_tensors()
        for detail, value in zip(details, feed):
            interpreter.set_tensor(detail["index"], value)
        interpreter.invoke()
        yield [  # get_tensor refuses some empty tensors
            np.empty(detail["shape"], detail["dtype"])
            if 0 in detail["shape"]
            else interpreter.get_tensor(detail["index"])
            for detail in interpreter.get_output_details()
        ]


def _openvino(runtime, path, feeds, signature):
    import openvino

    # With one stream on one core, infer() would drop errors.
    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": 0})
    request = model.create_infer_request()
    for feed in feeds:
        result = request.infer(dict(enumerate(feed)))
        yield [np.array(result[port]) for port in model.outputs]


def _serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):
        request = pickle.load(sys.stdin.buffer)
        try:
            result = list((_openvino if request[0] == "openvino" else _litert)(*request))
        except Exception:
            result = traceback.format_exc(limit=0)
        pickle.dump(result, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
