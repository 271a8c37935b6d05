"""What one command line asks for, checked before any work starts."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from toco_py.cli.flags import FLAGS
from toco_py.cli.parser import parse
from toco_py.errors import UsageError
from toco_py.options import C_ENDINGS, FORMATS_BY_ENDING, Options, values
from toco_py.options.checks import make_options
from toco_py.options.image_folder import ImageFolder, as_images
from toco_py.options.table import GENERAL, INPUT, read
from toco_py.options.values import UserValue

INSPECTING = {name for name, flag in FLAGS.items() if flag.section in (INPUT, GENERAL)}
PATHS = ("input_file", "output_file", "validation_data", "report")
VALIDATION_LIMITS = ("validation_tolerance", "validation_timeout")
VALIDATION_FLAGS = ("validation_data", *VALIDATION_LIMITS)


class Request(NamedTuple):
    action: str  # convert, inspect, list_ops, version or help
    options: Options = Options()
    notes: Sequence[str] = ()
    input_file: str = ""
    output_file: str = ""
    validate: bool = False
    validation_data: str | ImageFolder | None = None
    validation_tolerance: float | None = None
    validation_timeout: float | None = None
    report: str | None = None
    quiet: bool = False
    verbose: bool = False

    @property
    def runs_model(self) -> bool:
        return self.validate or self.options.calibration_data is not None


def read_request(arguments: Sequence[str]) -> Request:
    given, notes = parse(arguments)
    if given.pop("help", False):
        return Request("help")
    for action in ("version", "list_ops"):
        if given.pop(action, False):
            _refuse_flags(action, list(given))
            return Request(action)
    action = "inspect" if given.pop("inspect", False) else "convert"
    if "input_file" not in given:
        raise UsageError("--input_file is required. Try: toco-py --input_file graph.pb --output_file model.tflite")
    if action == "inspect":
        _refuse_flags(action, [name for name in given if name not in INSPECTING])
    elif "output_file" not in given:
        raise UsageError("--output_file is required, unless you only --inspect the input.")
    given |= {name: read(name, values.path, given[name]) for name in PATHS if name in given}
    _choose_format(given, notes)
    _scale_validation_images(given)
    options = make_options({name: given.pop(name) for name in list(given) if name in Options.entries}, notes.append)
    if options.device == "ETHOS_U" and given.get("output_file", "").lower().endswith(C_ENDINGS):
        notes.append("this array runs on the CPU only. For the NPU, write a .tflite file and give it to Vela.")
    given |= {name: read(name, values.positive, given[name]) for name in VALIDATION_LIMITS if name in given}
    given.setdefault("validate", any(name in given for name in VALIDATION_FLAGS))
    request = Request(action, options, notes, **given)
    _check(request)
    return request


def _refuse_flags(action: str, names: Sequence[str]) -> None:
    if names:
        raise UsageError(f"--{action} converts nothing, so --{names[0]} has no meaning. Leave one out.")


def _choose_format(given: dict[str, UserValue], notes: list[str]) -> None:
    if given.get("output_format", "").upper() == "TENSORFLOW_GRAPHDEF":
        raise UsageError("--output_format TENSORFLOW_GRAPHDEF is not supported: GraphDefs are read, never written.")
    ending = os.path.splitext(given.get("output_file", ""))[1].lower()
    if implied := FORMATS_BY_ENDING.get(ending):
        chosen = read("output_format", values.output_format, given.setdefault("output_format", implied))
        if chosen != implied:
            raise UsageError(f"an --output_file ending in {ending} means {implied}, but --output_format is {chosen}.")
    if ending in C_ENDINGS and "device" not in given:
        given["device"] = "MICRO"
        notes.append(f"a {ending} file is made for --device MICRO, unless you name another device.")


def _scale_validation_images(given: dict[str, UserValue]) -> None:
    """Where no input is quantised, --mean_values and --std_values are for the images alone."""
    if images := as_images(given.get("validation_data"), given.get("mean_values"), given.get("std_values")):
        given["validation_data"] = images
        types = [given.get(name, "FLOAT") for name in ("inference_type", "inference_input_type")]
        if all(name.upper().startswith("FLOAT") for name in types) and not {"input_data_types", "task"} & set(given):
            given.pop("mean_values", None)
            given.pop("std_values", None)


def _check(request: Request) -> None:
    if request.quiet and request.verbose:
        raise UsageError("--quiet and --verbose contradict each other. Choose one.")
    for name in VALIDATION_FLAGS:
        if getattr(request, name) and not request.validate:
            raise UsageError(f"--{name} has no meaning with --validate=false.")
    if request.report and not request.report.lower().endswith((".html", ".htm", ".json")):
        raise UsageError(f"--report takes a name ending in .html or .json, not {request.report!r}.")
    if request.options.output_format == "GRAPHVIZ_DOT" and (request.validate or request.report):
        raise UsageError("a GRAPHVIZ_DOT drawing cannot be validated or reported on. Use --dump_graphviz instead.")
