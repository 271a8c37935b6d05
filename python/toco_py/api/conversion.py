"""`convert`, and its result."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import io
import os
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, ParamSpec, Protocol

from toco_py.errors import ConversionError, UsageError, ValidationError, only_conversion_errors
from toco_py.frontend.tensorflow import tf_export
from toco_py.frontend.tensorflow.graph import source
from toco_py.frontend.tensorflow.interface import endpoints
from toco_py.ir.model import Model
from toco_py.options import FORMATS_BY_ENDING, Options, values
from toco_py.options.checks import make_options
from toco_py.options.table import read
from toco_py.options.values import Path, SampleData
from toco_py.passes.simplify import simplify
from toco_py.support import atomic_write, destinations
from toco_py.support.gc_pause import collector_paused

if TYPE_CHECKING:
    from toco_py.reports import Report
    from toco_py.validate.results import Validation

TARGETS = {"TFLITE": "tflite", "OPENVINO": "openvino", "GRAPHVIZ_DOT": "graphviz"}


Keywords = ParamSpec("Keywords")


class _Convert(Protocol[Keywords]):
    def __call__(self, model: object, *args: Keywords.args, **options: Keywords.kwargs) -> Conversion: ...


def _keywords_of(table: Callable[Keywords, Options]) -> Callable[[Callable[..., Conversion]], _Convert[Keywords]]:
    """Has type checkers and editors take a function's keywords from the table of options."""
    return lambda function: function


@_keywords_of(Options)
def convert(model: object, **options: object) -> Conversion:
    """Convert a model. The keywords are the command line's flags.

    `model` is a path, the content of a file or a GraphDef; with TensorFlow installed, also a Keras model or file, a
    tf.function or a tf.Module. Raises ConversionError, whose `nodes` names the nodes at fault.
    """
    return Conversion(model, make_options(options))


def target_of(options: Options) -> ModuleType:
    return importlib.import_module(f"toco_py.targets.{TARGETS[options.output_format]}")


class Conversion:
    """A converted model. Its weights are read from the source file only when it is saved."""

    def __init__(self, model: object, options: Options) -> None:
        self.label = os.fsdecode(model) if isinstance(model, str | os.PathLike) else type(model).__name__
        self.seconds: dict[str, float] = {}  # of each stage
        self.validation: Validation | None = None  # the last one
        self.operators_written = 0
        with self._stage("read"):
            self.target = target_of(options)
            readable, self.options = tf_export.readable(model, options, self)
            self.source = source.load(readable, self.options)
            if isinstance(readable, str):
                self.source.label = self.label  # messages must not name the temporary folder of an export
        self._inputs = [model, options.calibration_data]
        self._convert()

    def _convert(self) -> None:
        while True:
            with self._stage("import"):
                self.imported = self._drawn("1_imported", endpoints.import_model(self.source, self.options))
            with self._stage("simplify"):
                model = self._fused() if self.options.fuse_detection else self.imported
                self.simplified = self._drawn("2_simplified", simplify(model))
            options = self.options
            try:
                with self._stage("prepare", pause_collector=options.calibration_data is None):
                    self.model = self._drawn("3_final", self.target.prepare(self.simplified, options))
                return
            except ConversionError as error:  # what has no builtin form gets another try as a Flex operator
                if not options.enable_select_tf_ops or options.flex_nodes.issuperset(error.nodes):
                    raise
                self.options = options._replace(flex_nodes=options.flex_nodes.union(error.nodes))

    def _fused(self) -> Model:
        from toco_py.passes import detection

        if single := detection.for_one_image(self.imported, self.options):  # an open batch must be imported as 1
            self.imported = endpoints.import_model(self.source, single)
        name = "openvino" if self.options.output_format == "OPENVINO" else "tflite"
        return importlib.import_module(f"toco_py.targets.{name}.fused_detection").fuse_detection(self.imported)

    def again(self, options: Options) -> Conversion:
        """The same source converted to the same format with other options."""
        other = copy.copy(self)
        other.options, other.seconds = options, {}
        with self._reading_source():
            other._convert()
        return other

    def save(self, path: Path) -> None:
        """Write the file; for OpenVINO, NAME.xml and NAME.bin. A failure leaves existing files as they were."""
        name, own = read("output_file", values.path, path), self.options.output_format
        implied = FORMATS_BY_ENDING.get(os.path.splitext(name)[1].lower(), own)
        if implied != own:
            raise UsageError(f"the name {name} means {implied}, not {own}. Convert with output_format={implied!r}.")
        paths = self.target.paths(name)
        destinations.check(paths, self._inputs, self.options.checkpoint)
        with self._stage("write"), atomic_write.replacing(paths) as files, self._reading_source():
            self.operators_written = self.target.write(self.model, files)

    def to_bytes(self) -> bytes:
        """The content of the file, for formats that have only one."""
        file = io.BytesIO()
        with self._stage("write"), self._reading_source():
            self.target.write(self.model, [file])
        return file.getvalue()

    def validate(
        self, validation_data: SampleData | None = None, tolerance: float | None = None, timeout: float | None = None
    ) -> Validation:
        """Compare the model with the original. Raises ValidationError, naming the first node that differs.

        `timeout` is the seconds that one run on one sample may take.
        """
        from toco_py.validate import validate

        self._require_model("validated")
        data = None if validation_data is None else read("validation_data", values.samples, validation_data)
        tolerance = None if tolerance is None else read("validation_tolerance", values.positive, tolerance)
        timeout = None if timeout is None else read("validation_timeout", values.positive, timeout)
        with self._stage("validate", pause_collector=False), self._reading_source():
            self.validation = validation = validate(self, data, tolerance, timeout)
        vars(self).pop("report", None)
        if not validation.passed:
            error = ValidationError(str(validation), [validation.divergence.node] if validation.divergence else [])
            error.validation = validation
            raise error
        return validation

    @functools.cached_property
    def report(self) -> Report:
        """Facts about the model as a dict, with the last validation. `report.save(path)` writes .json or .html."""
        from toco_py.reports import make_report

        self._require_model("reported on")
        with self._stage("report", pause_collector=False), self._reading_source():
            return make_report(self)

    def _require_model(self, done: str) -> None:
        if self.options.output_format == "GRAPHVIZ_DOT":
            raise UsageError(f"a GRAPHVIZ_DOT drawing cannot be {done}. Use dump_graphviz instead.")

    @contextlib.contextmanager
    def _stage(self, name: str, pause_collector: bool = True) -> Iterator[None]:
        started = time.perf_counter()
        with only_conversion_errors(), collector_paused if pause_collector else contextlib.nullcontext():
            yield
        self.seconds[name] = time.perf_counter() - started

    @contextlib.contextmanager
    def _reading_source(self) -> Iterator[None]:
        self.source.check_unchanged()
        yield
        self.source.check_unchanged()

    def _drawn(self, stage: str, model: Model) -> Model:
        if folder := self.options.dump_graphviz:
            from toco_py.targets import graphviz

            os.makedirs(folder, exist_ok=True)
            with atomic_write.replacing([os.path.join(folder, f"{stage}.dot")]) as files:
                graphviz.write(model, files)
        return model
