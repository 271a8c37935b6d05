"""Converting, with what is printed about it."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator

from toco_py import api, destinations
from toco_py.cli.request import Request
from toco_py.wording import counted, file_size, typed

MOST_ENDS = 8  # inputs or outputs in a summary


def convert(request: Request, started: float) -> None:
    def say(text: str) -> None:
        if not request.quiet:
            print(text, file=sys.stderr)

    options = request.options._replace(progress=sys.stderr.isatty() and not request.quiet)
    paths = api.target_of(options).paths(request.output_file)
    read = [request.input_file, request.validation_data, options.calibration_data]
    destinations.check([*paths, *filter(None, [request.report])], read, options.checkpoint)
    for note in request.notes:
        say(f"toco-py: note: {note}")
    result = api.Conversion(request.input_file, options)
    result.save(request.output_file)
    say("\n".join(_summary(result, paths, request.verbose, started)))


def _summary(result: api.Conversion, paths: list[str], verbose: bool, started: float) -> Iterator[str]:
    most = None if verbose else MOST_ENDS
    for key, graph, input_names, output_names in result.model:
        if len(result.model) > 1:
            yield f"Signature {key}"
        for side, names, arrays in (("input ", input_names, graph.inputs), ("output", output_names, graph.outputs)):
            yield from [f"  {side}  {name}  {typed(x)}" for name, x in zip(names[:most], arrays)]
            if most and len(names) > most:
                yield f"  {side}  and {len(names) - most} more"
    facts = [counted(sum(1 for signature in result.model for _ in signature.graph.walk()), "operator")]
    if all(map(os.path.isfile, paths)):
        facts.append(file_size(sum(map(os.path.getsize, paths))))
    yield f"Wrote {' and '.join(paths)}: {', '.join(facts)}, {time.perf_counter() - started:.2f} s"
