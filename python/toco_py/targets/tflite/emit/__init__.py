"""How each op is spelt in builtin operators, and the operands that LiteRT's kernels take."""

from toco_py.targets.tflite.emit import (  # noqa: F401 (they fill the table, each with ops of its own)
    control,
    custom,
    detection,
    elementwise,
    layers,
    movement,
    recurrent,
    reductions,
    spectral,
    state,
)
