"""What is in the file, found by running its writer."""

from __future__ import annotations

import collections
import io
from typing import TYPE_CHECKING, Any, NamedTuple
from xml.etree import ElementTree

from toco_py.targets.target import Fallback
from toco_py.targets.tflite.target import TFLiteTarget

if TYPE_CHECKING:
    from toco_py.api.conversion import Conversion


class Written(NamedTuple):
    size: int
    operators: collections.Counter[str]
    oldest_runtime: str
    fallbacks: list[Fallback] | None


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
    file = TFLiteTarget(conversion.options).lower(conversion.model)
    return Written(sink.size, file.operator_counts(), file.oldest_runtime(), file.fallbacks())
