"""`convert`, and its result."""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, Protocol

from toco_py.errors import UsageError, ValidationError
from toco_py.options import C_ENDINGS, FORMATS_BY_ENDING, Options, values
from toco_py.options.checks import make_options
from toco_py.options.image_folder import ImageFolder, as_images
from toco_py.options.table import read
from toco_py.options.values import Path, SampleData
from toco_py.stages import Stages
from toco_py.support import atomic_write, destinations

if TYPE_CHECKING:
    from toco_py.reports import Report
    from toco_py.validate.results import Validation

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


class Conversion(Stages):
    """A converted model. Its weights are read from the source file only when it is saved."""

    def __init__(self, model: object, options: Options) -> None:
        super().__init__(model, options)
        self.validation: Validation | None = None  # the last one
        self.array_bytes: int | None = None  # of the C array, if one has been saved
        self._inputs = [model, options.calibration_data, options.labels]

    def save(self, path: Path) -> None:
        """Write the file. A failure leaves existing files as they were.

        OpenVINO IR is NAME.xml and NAME.bin. NAME.cc, NAME.cpp or NAME.c is a C array, with a header NAME.h.
        """
        name, own = read("output_file", values.path, path), self.options.output_format
        ending = os.path.splitext(name)[1].lower()
        implied = FORMATS_BY_ENDING.get(ending, own)
        if implied != own:
            raise UsageError(f"the name {name} means {implied}, not {own}. Convert with output_format={implied!r}.")
        paths = self.target.paths(name)
        destinations.check(paths, self._inputs, self.options.checkpoint)
        with self.timed("write"), atomic_write.replacing(paths) as files, self.reading_source():
            if ending in C_ENDINGS:
                from toco_py.targets.c_array import write_c_array

                self.array_bytes = write_c_array(self.file, self.options.device, paths, files)
            else:
                self.file.write(files)

    def to_bytes(self) -> bytes:
        """The content of the file, for formats that have only one."""
        file = io.BytesIO()
        with self.timed("write"), self.reading_source():
            self.file.write([file])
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
        scale = self.options.mean_values, self.options.std_values
        if task := self.options.task:
            scale = task.means, task.deviations
        elif isinstance(images := self.options.calibration_data, ImageFolder) and images.is_scaled:
            scale = images.means, images.deviations
        data = as_images(data, *scale) or data
        tolerance = None if tolerance is None else read("validation_tolerance", values.positive, tolerance)
        timeout = None if timeout is None else read("validation_timeout", values.positive, timeout)
        with self.timed("validate", pause_collector=False), self.reading_source():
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
        with self.timed("report", pause_collector=False), self.reading_source():
            return make_report(self, self.validation)

    def _require_model(self, done: str) -> None:
        if self.options.output_format == "GRAPHVIZ_DOT":
            raise UsageError(f"a GRAPHVIZ_DOT drawing cannot be {done}. Use dump_graphviz instead.")
