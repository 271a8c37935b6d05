"""From anything that `convert` takes to a graph in which the user's names can be looked up."""

from __future__ import annotations

import os
import re

from toco_py.frontend.tensorflow import tf_export
from toco_py.frontend.tensorflow.graph.node import parse_tensor
from toco_py.frontend.tensorflow.graph.source import Source, load
from toco_py.options import Options

ARCHIVE_START = rb"PK\x03\x04|\x1f\x8b\x08|.{257}ustar"


class _Owner:
    """Temporary files stay on disk for as long as this lives."""


def read_source(model: object, options: Options) -> tuple[Source, Options]:
    owner, label = _Owner(), _label(model)
    if isinstance(model, str | os.PathLike) and _is_archive(label):
        from toco_py.frontend.tensorflow.files.archives import unpacked

        model = unpacked(label, owner)
    readable, options = tf_export.readable(model, options, owner)
    source = load(readable, options)
    source.owner = owner
    if not isinstance(model, bytes):
        source.label = label  # messages must not name a temporary folder
    if not source.signatures and source.meta_graph.HasField("object_graph_def"):
        from toco_py.frontend.tensorflow.interface.traced_calls import with_call_signatures

        source = with_call_signatures(source)
    if source.functions and _names_inner_tensor(source, options):
        from toco_py.frontend.tensorflow.importer.inlining import with_calls_inlined

        source = with_calls_inlined(source)
    return source, options


def _label(model: object) -> str:
    named = model[0] if isinstance(model, tuple) and hasattr(model, "_fields") else model
    return os.fsdecode(named) if isinstance(named, str | os.PathLike) else type(named).__name__


def _is_archive(path: str) -> bool:
    return re.match(ARCHIVE_START, tf_export.head(path), re.DOTALL) is not None


def _names_inner_tensor(source: Source, options: Options) -> bool:
    states = [name for state in options.rnn_states for name in state[:2]]
    names = [*(options.input_arrays or ()), *(options.output_arrays or ()), *(options.freeze or ()), *states]
    ports = {name for signature in source.signatures.values() for side in signature for name in side}
    return any(parse_tensor(name)[0] not in source.nodes and name.removesuffix(":0") not in ports for name in names)
