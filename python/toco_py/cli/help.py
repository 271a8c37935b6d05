"""The text of --help."""

from __future__ import annotations

import textwrap

from toco_py.cli.flags import FLAGS
from toco_py.options.table import SECTIONS

WIDTH, INDENT = 100, 36
HEAD = """\
usage: toco-py --input_file PATH --output_file PATH [flags]

Converts TensorFlow graphs and SavedModels to TFLite and OpenVINO IR.

Examples:
  toco-py --input_file graph.pb --inspect
  toco-py --input_file graph.pb --output_file model.tflite --validate
  toco-py --input_file export/ --output_file model.xml
  toco-py --input_file graph.pb --output_file model.tflite --input_arrays image \\
      --output_arrays scores --input_shapes 1,224,224,3 --freeze is_training=false
  toco-py --input_file graph.pb --output_file int8.tflite --inference_type INT8 \\
      --calibration_data samples.npz --validate --report report.html
"""
TAIL = """
Write --flag value or --flag=value; a switch also takes =true or =false. The other flags of toco and
tflite_convert are accepted where they ask for what toco-py does, and otherwise refused with a reason.

Exit status: 0 done, 1 cannot convert, 2 bad command line, 3 validation failed."""


def help_text() -> str:
    lines = [HEAD.rstrip()]
    for title in SECTIONS:
        lines.append(f"\n{title}:")
        for name, flag in FLAGS.items():
            if flag.section != title:
                continue
            others = ", ".join(f"--{alias}" for alias in flag.aliases.split())
            lines += textwrap.wrap(
                flag.help + (f" (also {others})" if others else ""),
                WIDTH,
                initial_indent=f"  --{name} {flag.metavar} ".ljust(INDENT),
                subsequent_indent=" " * INDENT,
                break_on_hyphens=False,
            )
    return "\n".join([*lines, TAIL])
