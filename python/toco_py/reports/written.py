"""What is in the file, found by running its writer."""

from __future__ import annotations

import collections
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from xml.etree import ElementTree

from toco_py.ir.model import Array
from toco_py.targets.tflite.runtimes import oldest_runtime
from toco_py.targets.tflite.table import Builtin
from toco_py.targets.tflite.writer import ModelWriter

if TYPE_CHECKING:
    from toco_py.api.conversion import Conversion

Step = tuple[Builtin, Sequence[Array]]


class Written(NamedTuple):
    size: int
    operators: collections.Counter[str]
    oldest_runtime: str
    steps: list[Step] | None  # of a TFLite file


class _Counting(io.RawIOBase):
    size = 0

    def write(self, data: Any) -> int:
        count = memoryview(data).nbytes
        self.size += count
        return count


def describe(conversion: Conversion) -> Written:
    sink: Any = _Counting()
    if conversion.options.output_format == "OPENVINO":
        document = io.BytesIO()
        conversion.target.write(conversion.model, [document, sink])
        layers = [layer.attrib for layer in ElementTree.fromstring(document.getvalue()).iter("layer")]
        kinds = collections.Counter(a["type"] for a in layers if a["type"] not in ("Const", "Parameter", "Result"))
        newest = max(int(a["version"].removeprefix("opset")) for a in layers if a["version"].startswith("opset"))
        return Written(document.tell() + sink.size, kinds, f"OpenVINO opset{newest}", None)
    conversion.target.write(conversion.model, [sink])
    steps = [step for subgraph in ModelWriter(conversion.model).subgraphs for step in subgraph.steps]
    kinds = collections.Counter(builtin.custom[0] if builtin.custom else builtin.code for builtin, _ in steps)
    return Written(sink.size, kinds, f"TFLite {oldest_runtime(conversion.model)}", steps)
