"""The scales and zero points that --mean_values and --std_values give to inputs."""

from __future__ import annotations

import numpy as np

from toco_py.errors import UsageError, listed
from toco_py.ir import dtypes
from toco_py.ir.dtypes import DType
from toco_py.ir.model import Array, Signature
from toco_py.options import Options
from toco_py.options.image_folder import ImageFolder
from toco_py.quantize import regions
from toco_py.quantize.scales import QuantParams


def input_params(signature: Signature, dtype: DType, options: Options) -> dict[Array, QuantParams]:
    """real = (stored - mean) / deviation. A float model that takes bytes has a mean of 0 and a deviation of 1."""
    if not options.mean_values and not options.std_values and options.inference_type != "FLOAT":
        return {}
    inputs, names = signature.graph.inputs, signature.input_names
    count = len(options.mean_values or options.std_values or inputs)
    if count != len(inputs):
        raise UsageError(f"--mean_values and --std_values need one number for each of the inputs {listed(names)}.")
    params: dict[Array, QuantParams] = {}
    means = options.mean_values or [0] * count
    for x, name, mean, deviation in zip(inputs, names, means, options.std_values or [1] * count):
        if not regions.is_real(x):
            if (mean, deviation) != (0, 1):
                raise UsageError(f"the input {name!r} is not float, so its mean must be 0 and its deviation 1.")
            continue
        are_images = bool(options.task) or isinstance(options.calibration_data, ImageFolder)
        if dtype == dtypes.int16:  # it has no zero point, so images get the range that calibration finds
            if mean and not are_images:
                raise UsageError(f"int16 has no zero point, so the mean of the input {name!r} must be 0.")
            params |= {} if mean else {x: QuantParams.symmetric16(1 / deviation)}
            continue
        # A mean that int8 cannot hold, or that of images, describes pixels of 0 to 255, which int8 stores less 128.
        is_of_pixels = mean > 127 or are_images
        zero_point = int(np.floor(mean + 0.5)) + (128 if dtype == dtypes.int8 and not is_of_pixels else 0)
        if not 0 <= zero_point <= 255:
            raise UsageError(f"the mean {mean} of the input {name!r} is outside what {dtype} can store.")
        params[x] = QuantParams(float(np.float32(1 / deviation)), zero_point)
    return params
