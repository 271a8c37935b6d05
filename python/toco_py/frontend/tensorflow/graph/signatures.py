"""A MetaGraph's signatures: the user's names for its inputs and outputs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from toco_py.errors import ConversionError, did_you_mean, listed
from toco_py.frontend.tensorflow.files import tensors
from toco_py.frontend.tensorflow.files.protos import Proto
from toco_py.frontend.tensorflow.graph.node import Tensor, parse_tensor

DEFAULT_KEY = "serving_default"
INIT_KEY = "__saved_model_init_op"
NOT_ENTRY_POINTS = (INIT_KEY, "__saved_model_train_op")


class Port(NamedTuple):
    """An input or an output of a signature."""

    tensor: Tensor
    dtype: int
    shape: list[int | None] | None


class Ports(NamedTuple):
    inputs: dict[str, Port]
    outputs: dict[str, Port]


def read_signatures(meta_graph: Proto) -> dict[str, Ports]:
    return {
        key: Ports(_ports(signature.inputs), _ports(signature.outputs))
        for key, signature in sorted(meta_graph.signature_def.items())
        if key not in NOT_ENTRY_POINTS
    }


def _ports(infos: Mapping[str, Proto]) -> dict[str, Port]:
    """A map has no order, so sort the names, with output_2 before output_10."""
    ports = {}
    for name in sorted(infos, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)):
        info = infos[name]
        if info.HasField("coo_sparse"):
            for part in ("indices", "values", "dense_shape"):
                ports[f"{name}/{part}"] = Port(parse_tensor(getattr(info.coo_sparse, f"{part}_tensor_name")), 0, None)
        elif info.HasField("composite_tensor"):
            ports |= _ports({f"{name}/{at}": part for at, part in enumerate(info.composite_tensor.components)})
        else:
            shape = tensors.shape_of(info.tensor_shape) if info.HasField("tensor_shape") else None
            ports[name] = Port(parse_tensor(info.name), info.dtype, shape)
    return ports


def choose_meta_graph(meta_graphs: Sequence[Proto], tags: Sequence[str] | None, label: str) -> Proto:
    """By default the only one, the one tagged `serve`, or the one without tags, as in a TF-Hub module."""
    tag_sets = [set(meta.meta_info_def.tags) for meta in meta_graphs]
    matches = [at for at, own in enumerate(tag_sets) if own == set(tags or ["serve"])][:1]
    if not matches and not tags:
        matches = [at for at, own in enumerate(tag_sets) if "serve" in own or not own or len(tag_sets) == 1]
    if len(matches) != 1:
        problem = f"no graph tagged {','.join(tags)!r}" if tags else "several graphs"
        choices = listed(",".join(sorted(own)) for own in tag_sets)
        raise ConversionError(f"{label} has {problem}. Give --saved_model_tag_set one of {choices}.")
    return meta_graphs[matches[0]]


def check_keys(signatures: Mapping[str, Ports], keys: Sequence[str], label: str) -> None:
    for key in keys:
        if key not in signatures:
            own = f"It has {listed(signatures, 20)}." if signatures else "It has none; use --output_arrays."
            raise ConversionError(f"{label} has no signature {key!r}.{did_you_mean(key, signatures)} {own}")
