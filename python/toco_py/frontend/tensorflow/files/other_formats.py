"""Names the files that people mistake for a TensorFlow graph, and says what to do with each."""

from __future__ import annotations

import os
import re

from toco_py.errors import listed
from toco_py.frontend.tensorflow.files.wire_format import FileData

HEAD_BYTES = 4096
_UNPACK = "Unpack it, and pass the model inside. Only a .zip, .tar or .tar.gz file is unpacked for you."
_KERAS = "Write a SavedModel with keras.models.load_model(path).export(folder), and pass that folder."
_JAX = "Pass a SavedModel, or in Python the result of jax.export."
_GRAPH_TOO = "Pass the .meta file or the graph as the model, and this checkpoint as --checkpoint."
_ONNX = rb"\x08[\x01-\x1f](\x12(\0|[\x01-\x7f][\w .-]+)[\x1a\x22\x28\x32\x3a]|\x3a)"  # version, producer, next field
_FILE_SIGNATURES = [
    (rb"version https://git-lfs", "a Git LFS pointer, not the model. Fetch the model with `git lfs pull`."),
    (rb"(?i)\s*(<!--.*-->\s*)?<(!doctype html|html|head|body)", "a web page (HTML). Download the raw file instead."),
    (rb"\s*(<\?xml[^>]*>\s*)?<net ", "an OpenVINO model already. Pass the TensorFlow model that it was made from."),
    (rb"\s*<\?xml", "an XML document, perhaps a server's error message. Download the model again."),
    (rb"....TFL3", "a TFLite model already. Pass the TensorFlow model that it was made from."),
    (rb"ML\xefR|(#loc[^\n]*\n)*module @", f"a bare StableHLO module. {_JAX}"),
    (rb"\x89HDF\r\n", f"a Keras HDF5 file. {_KERAS}"),
    (rb"PK\x03\x04.{26}(metadata|config)\.json", f"a Keras archive. {_KERAS}"),
    (rb"PK\x03\x04.{26,200}data\.pkl|\x80\x02\x8a\x0a", "a PyTorch file. Only TensorFlow models can be converted."),
    (rb"PK\x03\x04", f"a zip archive. {_UNPACK}"),
    (rb".{257}ustar", f"a tar archive. {_UNPACK}"),
    (rb"\x1f\x8b\x08|BZh[1-9]|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!", f"a compressed archive. {_UNPACK}"),
    (_ONNX, "an ONNX model. Only TensorFlow models can be converted."),
    (rb"\x80[\x02-\x05]", "a Python pickle. Export the model as a SavedModel or a frozen graph."),
    (rb"\x93NUMPY", "a NumPy array, not a model."),
    (rb".{4}\0{4}\{\"|GGUF", "a file of weights (safetensors or GGUF). Export the model as a SavedModel."),
    (rb".{12,40}brain\.Event", "a TensorBoard log. Pass the graph.pbtxt or .meta file written beside it."),
    (rb"\s*model_checkpoint_path:", f"a list of checkpoints. {_GRAPH_TOO}"),
    (rb"\s*\{.*(weightsManifest|modelTopology)", "a TensorFlow.js model. Pass the SavedModel that it was made from."),
    (rb"\s*[{\[]\s*[\"{]", "a JSON file. Export the model as a SavedModel or a frozen graph."),
    (rb"\xff\xfe|\xfe\xff", "text in UTF-16. Save it as UTF-8."),
]  # fmt: skip


def identify(data: FileData, label: str) -> str | None:
    """What completes "<file> is ...", if the content is of a known kind."""
    from toco_py.frontend.tensorflow.files.sorted_table import MAGIC

    head = bytes(data[:HEAD_BYTES]).removeprefix(b"\xef\xbb\xbf")
    if data[-len(MAGIC) :] == MAGIC or re.search(r"\.data-\d+-of-\d+$", label):
        return f"part of a checkpoint, which holds weights but no graph. {_GRAPH_TOO}"
    if head[1:4] == bytes(3) and head[4:8] != b"TFL3" and data.find(b"ML\xefR") > 0:  # a FlatBuffer around a module
        return "a serialised JAX export. In Python, pass what jax.export.deserialize makes of it."
    return next((meaning for pattern, meaning in _FILE_SIGNATURES if re.match(pattern, head, re.DOTALL)), None)


def folder_advice(folder: str) -> str:
    """What to pass instead of a folder that has no saved_model.pb."""
    names = sorted(os.listdir(folder))
    if "saved_model.cpb" in names:
        return "Its graph is split into chunks (saved_model.cpb); save it without experimental_image_format."
    paths = [os.path.join(folder, name) for name in names]
    models = [
        path
        for path in paths
        if path.endswith((".pb", ".pbtxt", ".meta")) or os.path.isfile(os.path.join(path, "saved_model.pb"))
    ]
    return f"Pass one of the models in it: {listed(models)}." if models else "Pass a SavedModel folder or a graph file."
