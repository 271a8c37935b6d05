"""--fuse_detection: replaces the Object Detection API's post-processing with the runtime's fused operator.

Exporters write the same steps in many ways. So only the key operators are matched, and the replacement must then give
the graph's own results on made-up offsets and scores.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from toco_py.analysis.dataflow import ancestors, descendants
from toco_py.ir import dims
from toco_py.ir.model import Array, Graph, Model, Signature
from toco_py.ops.builder import Builder
from toco_py.ops.detection import DetectionPostProcess
from toco_py.options import Options
from toco_py.passes.detection import fusing, probing
from toco_py.passes.detection.matching import Detector, Mismatch, find_detector
from toco_py.passes.rewriter import Rewriter, Rules

Meaning = tuple[int, int]  # a result of `fusing.top_detections` or `fusing.origins`, and the number added to it


def for_one_image(model: Model, options: Options) -> Options | None:
    """The options to import the model with again, if its batch size is open: a loop of one trip is inlined."""
    inputs = {name: x for signature in model for name, x in zip(signature.input_names, signature.graph.inputs)}
    for name, x in inputs.items():
        if x.rank == 4 and not dims.may_equal(x.shape[0], 1):
            raise Mismatch(f"input {name!r} holds {x.shape[0]} images, and the operator takes one")
    shapes = {name: [size if type(size) is int else None for size in x.shape] for name, x in inputs.items()}
    batched = {name: [1, *shape[1:]] for name, shape in shapes.items() if len(shape) > 2 and shape[0] is None}
    return options._replace(input_shapes=shapes | batched) if batched else None


def fuse_detection(model: Model, suppress: fusing.Suppressor, if_fused: Rules | None = None) -> Model:
    """`if_fused` rewrites a graph that was exported with TFLite's fused operator, which otherwise stays as it is."""
    return [signature._replace(graph=_fused(signature, suppress, if_fused)) for signature in model]


def _fused(signature: Signature, suppress: fusing.Suppressor, if_fused: Rules | None) -> Graph:
    graph = signature.graph
    if any(isinstance(operator.op, DetectionPostProcess) for operator in graph.walk()):
        return graph if if_fused is None else Rewriter(if_fused).sweep(graph)
    detector = find_detector(graph)
    results = [graph.outputs[at] for at in detector.results]
    scales = probing.read_scales(graph, detector)
    samples = list(probing.samples(detector, scales))
    original = probing.Probe(graph, detector, results)
    expected = list(zip(*[original(*sample) for sample in samples]))  # by result, then by sample
    names = [signature.output_names[at] for at in detector.results]
    for name, (few, many) in zip(names, expected):
        if few.shape != many.shape:
            raise Mismatch(f"output {name!r} is not padded to a fixed size")
    # The axis of the detections follows that of the batch, if there is one.
    lengths = [few.shape[1 if len(few) == 1 else 0] for few, _ in expected if few.size > 1]
    total = lengths[0] if lengths else 1
    with Builder() as b:
        b.continue_from(graph)
        anchors = _anchors(b, graph, detector)
        b.source = results[0].producer.source if results[0].producer else ""
        survivors = suppress(b, detector, fusing.candidates(b, detector, anchors, scales))
        attempts = []
        for wants_origins, drops_flat in itertools.product((False, True), (True, False)):
            columns = fusing.top_detections(b, survivors, total, detector.window is not None, drops_flat)
            columns += fusing.origins(b, detector, *columns) if wants_origins else []
            fused = probing.Probe(b.finish(graph.inputs, columns), detector, columns)
            got = list(zip(*[fused(*sample) for sample in samples]))
            attempts.append((columns, [_meaning(values, got) for values in expected]))
            if None not in attempts[-1][1]:
                break
        columns, meanings = min(attempts, key=lambda attempt: attempt[1].count(None))
        outputs = list(graph.outputs)
        for at, name, meaning, (value, _) in zip(detector.results, names, meanings, expected):
            if meaning is None:
                raise Mismatch(f"output {name!r} is not one that the operator gives (--output_arrays can leave it out)")
            outputs[at] = b.cast(b.reshape(columns[meaning[0]] + meaning[1], value.shape), outputs[at].dtype)
        return b.finish(graph.inputs, outputs)


def _anchors(b: Builder, graph: Graph, detector: Detector) -> Array:
    """The boxes that offsets of zero decode to."""
    needed = ancestors([detector.boxes], lambda x: x is not detector.offsets)
    decoding = [operator for operator in descendants(graph, [detector.offsets]) if operator in needed]
    (boxes,) = b.inline(Graph([detector.offsets], [detector.boxes], decoding), [b.full_like(detector.offsets, 0)])
    return b.pick(b.reshape(boxes, [detector.rows, detector.variants, 4]), 0, 1)


def _meaning(expected: Sequence[np.ndarray], got: Sequence[Sequence[np.ndarray]]) -> Meaning | None:
    for column, added in itertools.product(range(len(got)), (0, 1)):  # classes may count from 1
        pairs = [(want.ravel(), value.ravel() + added) for want, value in zip(expected, got[column])]
        if all(want.shape == value.shape and np.allclose(want, value, 1e-4, 1e-4) for want, value in pairs):
            return column, added
    return None
