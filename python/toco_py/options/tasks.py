"""What --task means for the other options."""

from __future__ import annotations

from collections.abc import Iterator

from toco_py.options import Options
from toco_py.options.image_folder import ImageFolder, check_pixel_scale
from toco_py.options.values import Task


def for_task(task: Task, o: Options) -> Options:
    """The means and deviations go into the metadata. MediaPipe has no int8 tensors, so both ends default to float."""
    if isinstance(images := o.calibration_data, ImageFolder) and images.is_scaled:
        task = task._replace(means=images.means, deviations=images.deviations)
    else:
        task = task._replace(
            means=tuple(o.mean_values or task.means), deviations=tuple(o.std_values or task.deviations)
        )
    check_pixel_scale(task.means, task.deviations)
    o = o._replace(task=task, mean_values=None, std_values=None)
    if o.inference_type != "FLOAT":
        o = o._replace(inference_input_type=o.inference_input_type or "FLOAT")
        o = o._replace(inference_output_type=o.inference_output_type or "FLOAT")
    fixes_range = o.inference_input_type == "UINT8" or (o.inference_type != "FLOAT" and o.calibration_data is None)
    if fixes_range and task.is_uniform:
        return o._replace(mean_values=task.means[:1], std_values=task.deviations[:1])
    return o


def task_problems(o: Options) -> Iterator[str]:
    if o.task is None:
        if o.labels is not None:
            yield "--labels go into the metadata of a task. Add --task CLASSIFIER, DETECTOR or SEGMENTER."
        return
    if o.output_format != "TFLITE":
        yield "--task writes the metadata of a TFLite file. Leave it out."
    if o.enable_select_tf_ops or o.force_select_tf_ops:
        yield "MediaPipe cannot run Flex operators. Leave out --task, or the flag that allows them."
    if o.inference_input_type not in (None, "FLOAT", "UINT8"):
        yield f"MediaPipe cannot feed an {o.inference_input_type} input. Use --inference_input_type FLOAT or UINT8."
    if o.inference_input_type == "UINT8" and not o.task.is_uniform:
        yield "a UINT8 input has one mean and deviation for all channels. Use --inference_input_type FLOAT."
    readable = ("FLOAT", "UINT8") if o.task.kind == "CLASSIFIER" else ("FLOAT",)
    if o.inference_output_type not in (None, *readable):
        problem = f"MediaPipe cannot read the {o.inference_output_type} outputs of a {o.task.kind.lower()}"
        yield f"{problem}. Use --inference_output_type {' or '.join(readable)}."
