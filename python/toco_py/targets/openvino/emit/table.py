"""Every emitter. Each op has one, so their order does not matter."""

from toco_py.targets.openvino.emit import (
    activations,
    control,
    detection,
    elementwise,
    indexing,
    movement,
    nn,
    reductions,
    slicing,
    spectral,
    state,
)

_TABLES = [
    activations.emits,
    control.emits,
    detection.emits,
    elementwise.emits,
    indexing.emits,
    movement.emits,
    nn.emits,
    reductions.emits,
    slicing.emits,
    spectral.emits,
    state.emits,
]

KERNELS = {kind: kernel for table in _TABLES for kind, kernel in table.kernels.items()}
EMITTERS = {kind: emit for table in _TABLES for kind, emit in table.functions.items()}
