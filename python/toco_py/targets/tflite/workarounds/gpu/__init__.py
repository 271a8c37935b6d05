"""Workarounds for LiteRT's GPU accelerator, which accepts some operators and then computes them wrongly.

They respell the operators of a finished subgraph, mostly with reshapes, so the CPU's results stay the same.
"""

from __future__ import annotations

from toco_py.targets.tflite.subgraph import FilePass, each_subgraph
from toco_py.targets.tflite.workarounds.gpu import arithmetic, layers, movement
from toco_py.targets.tflite.workarounds.gpu.fusions import prevent_wrong_fusions
from toco_py.targets.tflite.workarounds.gpu.grouped_convolution import split_pointwise_groups
from toco_py.targets.tflite.workarounds.gpu.loops import carry_lists_in_rank_4
from toco_py.targets.tflite.workarounds.gpu.padding_channels import clear_padding_channels
from toco_py.targets.tflite.workarounds.gpu.step import Workarounds


def gpu_workarounds(stays_on_gpu: bool) -> list[FilePass]:
    """`stays_on_gpu` is for a file that is made for the GPU, where a detour by the CPU costs more than a copy."""
    return [
        carry_lists_in_rank_4,
        each_subgraph(split_pointwise_groups),
        each_subgraph(Workarounds(arithmetic.works_around, layers.works_around, movement.works_around).respell),
        each_subgraph(lambda subgraph: clear_padding_channels(subgraph, in_float16=stays_on_gpu)),
        each_subgraph(lambda subgraph: prevent_wrong_fusions(subgraph, stays_on_gpu)),
    ]
