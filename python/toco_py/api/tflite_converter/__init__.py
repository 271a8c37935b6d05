"""`TFLiteConverter`, for pipelines written against TensorFlow's class."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

from toco_py.api import conversion
from toco_py.api.tflite_converter import tensor_names, translation
from toco_py.api.tflite_converter.attributes import Attributes, OpsSet, Optimize, RepresentativeDataset, TargetSpec
from toco_py.api.tflite_converter.messages import script_errors
from toco_py.frontend.tensorflow.graph import source
from toco_py.frontend.tensorflow.interface import endpoints
from toco_py.frontend.tensorflow.interface.python_signatures import in_python_order
from toco_py.frontend.tensorflow.reading import read_source
from toco_py.frontend.tensorflow.tf_export import tracing
from toco_py.frontend.tensorflow.tf_export.keras_files import KerasFile
from toco_py.options import Options
from toco_py.options.values import UserValue
from toco_py.targets.tflite.file.model_file import TFLiteFile

__all__ = ["OpsSet", "Optimize", "RepresentativeDataset", "TFLiteConverter", "TargetSpec"]


class TFLiteConverter(Attributes):
    """Takes TensorFlow's enumerations and types as well as those of toco-py and NumPy."""

    _model: UserValue

    def __init__(
        self,
        model: UserValue = None,
        input_tensors: UserValue = None,
        output_tensors: Sequence[UserValue] | None = None,
        input_arrays_with_shape: Sequence[tuple[str, Sequence[int]]] | None = None,
        output_arrays: UserValue = None,
        *,
        funcs: Sequence[UserValue] | None = None,
        trackable_obj: UserValue = None,
        graph_def: UserValue = None,
        **keywords: UserValue,
    ) -> None:
        """Version 2 takes (funcs, trackable_obj), and version 1 (graph_def, input_tensors, output_tensors, ...)."""
        model = next((given for given in (funcs, graph_def) if given is not None), model)
        if type(model) in (list, tuple):
            with script_errors():
                model = tracing.functions(model, input_tensors if trackable_obj is None else trackable_obj)
        elif input_tensors:
            keywords["input_arrays"] = _names(input_tensors)
        elif input_arrays_with_shape:
            shapes = dict(input_arrays_with_shape)
            keywords |= {"input_arrays": list(shapes), "input_shapes": shapes}
        super().__init__()
        self._model, self.output_arrays = model, _names(output_tensors) if output_tensors else output_arrays
        for name, value in keywords.items():
            setattr(self, name, value)

    @classmethod
    def from_saved_model(
        cls,
        saved_model_dir: UserValue,
        signature_keys: Sequence[str] | None = None,
        tags: Iterable[str] | None = None,
        *,
        tag_set: Iterable[str] | None = None,
        signature_key: str | None = None,
        **endpoint_options: UserValue,
    ) -> TFLiteConverter:
        """Version 1's `input_arrays`, `input_shapes` and `output_arrays` are taken as keywords."""
        keys, tags = signature_keys or signature_key or None, tags or tag_set
        converter = cls(saved_model_dir, saved_model_signature_key=keys, saved_model_tag_set=tags, **endpoint_options)
        with script_errors(ValueError if os.path.exists(saved_model_dir) else OSError):
            endpoints.signature_keys(*converter._load())
        return converter

    @classmethod
    def from_keras_model(cls, model: UserValue) -> TFLiteConverter:
        return cls(tracing.NumberedOutputs(model))

    @classmethod
    def from_concrete_functions(cls, funcs: Sequence[UserValue], trackable_obj: UserValue = None) -> TFLiteConverter:
        return cls(list(funcs), trackable_obj=trackable_obj)

    @classmethod
    def from_frozen_graph(
        cls,
        graph_def_file: UserValue,
        input_arrays: UserValue = None,
        output_arrays: UserValue = None,
        input_shapes: UserValue = None,
    ) -> TFLiteConverter:
        return cls(graph_def_file, input_arrays=input_arrays, output_arrays=output_arrays, input_shapes=input_shapes)

    @classmethod
    def from_keras_model_file(
        cls,
        model_file: UserValue,
        input_arrays: UserValue = None,
        input_shapes: UserValue = None,
        output_arrays: UserValue = None,
        custom_objects: Mapping[str, UserValue] | None = None,
    ) -> TFLiteConverter:
        model = KerasFile(os.fspath(model_file), custom_objects) if custom_objects else model_file
        return cls.from_frozen_graph(model, input_arrays, output_arrays, input_shapes)

    @classmethod
    def from_session(
        cls, sess: UserValue, input_tensors: Sequence[UserValue], output_tensors: Sequence[UserValue]
    ) -> TFLiteConverter:
        import tensorflow as tf

        graph = tf.compat.v1.graph_util.convert_variables_to_constants(
            sess, sess.graph.as_graph_def(add_shapes=True), [y.op.name for y in output_tensors]
        )
        return cls(graph, input_tensors, output_tensors)

    def get_input_arrays(self) -> list[str]:
        with script_errors():
            return translation.input_names(*self._load())

    def convert(self) -> bytes:
        with script_errors():
            loaded, reading = self._load()
            result = conversion.Conversion(loaded, translation.conversion_options(self, loaded, reading))
            if loaded.signatures and isinstance(result.file, TFLiteFile):
                is_bare = isinstance(self._model, tracing.Functions) and self._model.is_bare
                tensor_names.rename(result.file.subgraphs, {} if is_bare else loaded.signatures)
            return result.to_bytes()

    def _load(self) -> tuple[source.Source, Options]:
        loaded, options = read_source(self._model, translation.reading_options(self))
        loaded.signatures = in_python_order(loaded)
        return loaded, options


def _names(tensors: Iterable[UserValue]) -> list[str]:
    return [x.name.removesuffix(":0") for x in tensors]
