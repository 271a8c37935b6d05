"""Workarounds for LiteRT's GPU accelerator, which accepts some operators and then computes them wrongly.

They respell the operators of a finished subgraph, mostly with reshapes, so the CPU's results stay the same.
"""

from __future__ import annotations

from collections.abc import Sequence

from toco_py.targets.tflite.gpu.fusions import prevent_wrong_fusions
from toco_py.targets.tflite.gpu.loops import carry_lists_in_rank_4
from toco_py.targets.tflite.gpu.operators import respell_operators
from toco_py.targets.tflite.gpu.padding_channels import clear_padding_channels
from toco_py.targets.tflite.subgraph import Subgraph


def avoid_gpu_faults(subgraphs: Sequence[Subgraph]) -> None:
    for w in subgraphs:  # a loop comes before its body
        carry_lists_in_rank_4(w)
        respell_operators(w)
        clear_padding_channels(w)
        prevent_wrong_fusions(w)
