"""Turns the user's names, a signature, or nothing at all into the inputs and outputs of the converted model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from toco_py.errors import ConversionError, UsageError, did_you_mean, listed
from toco_py.frontend.tensorflow.graph import signatures
from toco_py.frontend.tensorflow.graph.effects import RESOURCE_WRITES
from toco_py.frontend.tensorflow.graph.node import Tensor, parse_tensor, tensor_name
from toco_py.frontend.tensorflow.graph.signatures import DEFAULT_KEY, Port, Ports
from toco_py.frontend.tensorflow.graph.source import Source
from toco_py.frontend.tensorflow.interface import discovery, input_types
from toco_py.options import Options

NO_PORTS = Ports({}, {})


class Endpoints(NamedTuple):
    """The inputs and outputs of one signature of the converted model."""

    key: str
    input_names: list[str]
    inputs: list[Tensor]
    output_names: list[str]
    outputs: list[Tensor]
    frozen: dict[Tensor, np.ndarray]


def choose(source: Source, options: Options) -> list[Endpoints]:
    keys = signature_keys(source, options)
    if len(keys) == 1:
        return [_endpoints(source, options, keys[0])]
    chosen = [source.signatures[key] for key in keys]
    for name in options.input_arrays or ():
        resolve(source, name, {name: port for ports in chosen for name, port in ports.inputs.items()}, only_ports=True)
    for name in options.output_arrays or ():
        resolve(source, name, {name: port for ports in chosen for name, port in ports.outputs.items()}, only_ports=True)
    every_input = {name for ports in chosen for name in ports.inputs}
    return [
        _endpoints(source, _options_for_signature(options, ports, every_input), key) for key, ports in zip(keys, chosen)
    ]


def _options_for_signature(options: Options, ports: Ports, every_input: set[str]) -> Options:
    """With several signatures, a name applies to those that have it."""
    freeze = {k: v for k, v in (options.freeze or {}).items() if k in ports.inputs or k not in every_input}
    inputs = [name for name in (*(options.input_arrays or ()), *ports.inputs) if name in ports.inputs]
    outputs = [name for name in options.output_arrays or () if name in ports.outputs]
    inputs = [name for name in dict.fromkeys(inputs) if name not in freeze]
    return options._replace(input_arrays=inputs, output_arrays=outputs, freeze=freeze)


def signature_keys(source: Source, options: Options) -> Sequence[str]:
    if options.saved_model_signature_key:
        signatures.check_keys(source.signatures, options.saved_model_signature_key, source.label)
        return options.saved_model_signature_key
    if not source.signatures and source.meta_graph.HasField("object_graph_def"):
        advice = "Save it with tf.saved_model.save(model, folder, signatures=...), or with model.export(folder)."
        raise ConversionError(f"{source.label} has no signature, so nothing says how to call it. {advice}")
    if len(source.signatures) > 1 and options.writes_all_signatures:
        from toco_py.frontend.tensorflow.interface.python_signatures import distinct_keys

        return distinct_keys(source)
    if DEFAULT_KEY in source.signatures or not source.signatures:
        return [DEFAULT_KEY]
    if len(source.signatures) == 1:
        return list(source.signatures)
    if options.output_arrays and all(parse_tensor(name)[0] in source.nodes for name in options.output_arrays):
        return [DEFAULT_KEY]
    choices = listed(source.signatures, 20)
    raise ConversionError(f"{source.label} has the signatures {choices}. Choose with --saved_model_signature_key.")


def _endpoints(source: Source, options: Options, key: str) -> Endpoints:
    ports = source.signatures.get(key, NO_PORTS)
    frozen = {}
    for name, value in (options.freeze or {}).items():
        tensor = resolve(source, name, ports.inputs)
        frozen[tensor] = input_types.frozen_value(source, name, tensor, value)
    states = [resolve(source, state.state_array, ports.inputs) for state in options.rnn_states]
    back_edges = [resolve(source, state.back_edge_source_array, ports.outputs) for state in options.rnn_states]

    input_names = list(options.input_arrays or ())
    inputs = [resolve(source, name, ports.inputs) for name in input_names]
    output_names = list(options.output_arrays or ports.outputs)
    outputs = [resolve(source, name, ports.outputs) for name in output_names]
    if not outputs and key in source.signatures:
        advice = "Have its function return a tensor, or leave it out with --saved_model_signature_key."
        raise ConversionError(f"the signature {key!r} has no outputs, so a call would do nothing. {advice}")
    if not outputs:
        outputs = discovery.find_outputs(source, inputs)
        outputs = [tensor for tensor in outputs if tensor not in back_edges] or outputs
        output_names = list(map(tensor_name, outputs))
    if not inputs:
        supplied = [*frozen, *states]
        named = _found_inputs(source, ports, outputs + back_edges, supplied, whole=not options.output_arrays)
        if not named and options.input_shapes:  # only what is fed needs a shape
            named = {t: tensor_name(t) for t in discovery.with_defaults(source, outputs) if t not in supplied}
        input_names, inputs = list(named.values()), list(named)
    seen = dict.fromkeys(frozen, "--freeze") | dict.fromkeys(states, "--rnn_states")
    for name, tensor in zip(input_names, inputs):
        if tensor in seen:
            raise UsageError(f"the input {name!r} is given by {seen[tensor]} too. Leave one of them out.")
        seen[tensor] = repr(name)
    return Endpoints(key, input_names, inputs, output_names, outputs, frozen)


def _found_inputs(
    source: Source, ports: Ports, outputs: Sequence[Tensor], supplied: Sequence[Tensor], whole: bool
) -> dict[Tensor, str]:
    """A `whole` signature keeps even the inputs that no output needs."""
    named = {resolve(source, name, ports.inputs): name for name in reversed(ports.inputs)}
    named = {tensor: name for tensor, name in reversed(named.items()) if tensor not in supplied}
    if whole and ports.outputs:
        return named
    needed = discovery.tensors_read(source, outputs, {*named, *supplied})
    others = discovery.likely_inputs(source, outputs, [*named, *supplied])
    return {t: name for t, name in named.items() if t in needed} | {t: tensor_name(t) for t in others}


def resolve(source: Source, name: str, ports: Mapping[str, Port], only_ports: bool = False) -> Tensor:
    """The tensor that a signature's name, `node` or `node:k` stands for."""
    if only_ports and name not in ports:
        raise ConversionError(f"none of the chosen signatures has {name!r}.{did_you_mean(name, ports)}")
    tensor = ports[name].tensor if name in ports else parse_tensor(name)
    if tensor[0] not in source.nodes:
        if tensor[1] == 0 and tensor[0] in ports and name not in ports:
            return resolve(source, tensor[0], ports)
        raise ConversionError(f"{source.label} has no node {tensor[0]!r}.{_suggestion(source, tensor[0], ports)}")
    node = source.nodes[tensor[0]]
    is_plain = tensor[1] == 0 and node.op not in ("NoOp", "Assert", *RESOURCE_WRITES)  # avoids loading op definitions
    count = 1 if is_plain else discovery.output_count(source, node)
    if tensor[1] >= count and (count == 0 or node.output_groups()):
        has = f"only {count}, counted from 0" if count else "none; name a node that computes a tensor"
        raise ConversionError(f"{name!r} is not an output of node {node}, which has {has}.", [node.name])
    return tensor


def _suggestion(source: Source, name: str, ports: Mapping[str, Port]) -> str:
    """Names are often given without their scope, or with the one that import_graph_def adds."""
    lowered = name.lower().removeprefix("import/")
    alike = [other for other in source.nodes if f"/{other.lower()}".endswith(f"/{lowered}")]
    alike = alike or [other for other in source.nodes if other.lower().startswith(f"{lowered}/")][::-1]
    if alike:
        return f" Did you mean {' or '.join(map(repr, alike[:3]))}?"
    own = f" Its signature has {listed(ports, 10)}." if ports else " --inspect shows its likely inputs and outputs."
    return did_you_mean(name, [*ports, *source.nodes]) or own
