"""Each kernel as other libraries call it.

A method takes the kernel's arguments, converts them outside the timing, and returns the call to time.
"""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

Result = Any  # each library's own tensor type
Call = Callable[[], Result]


class Unsupported(Exception):
    """The peer has no kernel for these types."""


class Peer:
    modules: tuple[str, ...]

    def __init__(self) -> None:
        self.library = import_module(self.modules[0])

    def as_array(self, kernel: str, result: Result) -> np.ndarray:
        return np.asarray(result)


def _columns(indices: np.ndarray) -> list[np.ndarray]:
    return list(np.moveaxis(indices, -1, 0))


class NumPy(Peer):
    modules = ("numpy",)

    def where(self, mask: np.ndarray) -> Call:
        return (lambda: mask.nonzero()[0][:, None]) if mask.ndim == 1 else partial(np.argwhere, mask)

    def gather_nd(self, params: np.ndarray, indices: np.ndarray) -> Call:
        columns = tuple(_columns(indices))
        return partial(params.take, columns[0], 0) if len(columns) == 1 else partial(params.__getitem__, columns)

    def transpose(self, x: np.ndarray, perm: Sequence[int]) -> Call:
        return lambda: x.transpose(perm).copy()


class TensorFlow(Peer):
    modules = ("tensorflow",)

    def _bind(self, operator: str, **inputs: np.ndarray | Sequence[int]) -> Call:
        tf = self.library
        call = partial(getattr(tf.raw_ops, operator), **{name: tf.constant(value) for name, value in inputs.items()})
        try:
            call()
        except (tf.errors.NotFoundError, tf.errors.UnimplementedError) as error:
            raise Unsupported from error
        return call

    def where(self, mask: np.ndarray) -> Call:
        return self._bind("Where", condition=mask)

    def gather_nd(self, params: np.ndarray, indices: np.ndarray) -> Call:
        return self._bind("GatherNd", params=params, indices=indices)

    def transpose(self, x: np.ndarray, perm: Sequence[int]) -> Call:
        if list(perm) == sorted(perm):
            return self._bind("DeepCopy", x=x)  # Transpose would hand back its input
        return self._bind("Transpose", x=x, perm=perm)


class PyTorch(Peer):
    modules = ("torch",)

    def where(self, mask: np.ndarray) -> Call:
        call: Call = self.library.from_numpy(mask).nonzero
        return call

    def gather_nd(self, params: np.ndarray, indices: np.ndarray) -> Call:
        torch = self.library
        tensor = torch.from_numpy(params)
        columns = tuple(torch.from_numpy(column) for column in _columns(indices.astype(np.int64)))
        if len(columns) > 1:
            return partial(tensor.__getitem__, columns)
        rows, shape = columns[0].flatten(), indices.shape[:-1] + params.shape[1:]
        return lambda: tensor.index_select(0, rows).view(shape)

    def transpose(self, x: np.ndarray, perm: Sequence[int]) -> Call:
        return partial(self.library.from_numpy(x).permute(perm).clone, memory_format=self.library.contiguous_format)

    def as_array(self, kernel: str, result: Result) -> np.ndarray:
        return np.asarray(result.numpy())


class OnnxRuntime(Peer):
    modules = ("onnxruntime", "onnx")

    def _bind(self, operator: str, inputs: dict[str, np.ndarray], **attributes: Sequence[int]) -> Call:
        helper = import_module("onnx.helper")
        typed_inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in inputs.items()
        ]
        node = helper.make_node(operator, list(inputs), ["result"], **attributes)
        graph = helper.make_graph([node], operator, typed_inputs, [helper.make_empty_tensor_value_info("result")])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        try:
            session = self.library.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        except self.library.capi.onnxruntime_pybind11_state.NotImplemented as error:
            raise Unsupported from error
        return partial(session.run, ["result"], inputs)

    def where(self, mask: np.ndarray) -> Call:
        return self._bind("NonZero", {"mask": mask})

    def gather_nd(self, params: np.ndarray, indices: np.ndarray) -> Call:
        return self._bind("GatherND", {"params": params, "indices": indices.astype(np.int64)})

    def transpose(self, x: np.ndarray, perm: Sequence[int]) -> Call:
        return self._bind("Transpose", {"x": x}, perm=perm)

    def as_array(self, kernel: str, result: Result) -> np.ndarray:
        return np.asarray(result[0].T if kernel == "where" else result[0])  # NonZero gives one row an axis


def installed_peers() -> dict[str, Peer]:
    peers = (NumPy, TensorFlow, PyTorch, OnnxRuntime)
    return {peer.modules[0]: peer() for peer in peers if all(map(find_spec, peer.modules))}
