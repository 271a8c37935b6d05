"""The report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape

from toco_py.ir import dims
from toco_py.reports.chart import error_chart
from toco_py.support.formatting import Json, counted, file_size
from toco_py.validate.results import Divergence, OutputCheck

SHOWN_ROWS = 12
STYLE = """
:root { color-scheme: light dark; --ink: #1c2430; --dim: #5b6675; --line: #dde2e9; --card: #f4f6f9; --paper: #fff;
  --accent: #2f6fdb; --good: #1a7f47; --bad: #c2332b }
@media (prefers-color-scheme: dark) { :root { --ink: #e6eaf0; --dim: #9aa5b4; --line: #343c49; --card: #1f2530;
  --paper: #151a22; --accent: #6ea2ff; --good: #58c98a; --bad: #ff8078 } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin: 0 } h2 { font-size: 1.15rem; margin: 2.2rem 0 .4rem }
h3 { font-size: 1rem; margin: .8rem 0 .2rem }
p { margin: .4rem 0 } .dim, th, dt, summary { color: var(--dim) }
.good { color: var(--good) } .bad { color: var(--bad) }
dl, .pair { display: grid; gap: .7rem; grid-template-columns: repeat(auto-fit, minmax(13rem, 1fr)) }
.pair { gap: 0 2.5rem }
dl div { background: var(--card); border-radius: 8px; padding: .6rem .9rem }
dd { margin: 0; font-size: 1.1rem; font-weight: 600 }
table { width: 100%; border-collapse: collapse; table-layout: fixed; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem .8rem .25rem 0; border-bottom: 1px solid var(--line) }
th { font-weight: 500; font-size: .85rem } th:first-child { width: 48% } summary { cursor: pointer; padding: .3rem 0 }
.bar { display: inline-block; height: .65em; min-width: 1px; margin-right: .5em; border-radius: 2px;
  background: var(--accent) }
svg { width: 100%; height: auto } svg text { fill: var(--dim); font-size: 12px } svg line { stroke: var(--line) }
svg polyline { fill: none; stroke: var(--accent); stroke-width: 1.5 } svg circle { fill: var(--accent) }
"""


class Markup(str):
    """Text that is HTML already. All other text is escaped."""


def page(report: Mapping[str, Json]) -> str:
    sections = (_head, _validation, _inputs_and_outputs, _quantization, _errors, _sizes, _operators, _delegates)
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">",
            _tag("title", f"{report['source']}: conversion report"),
            _tag("style", Markup(STYLE)),
            *(part for section in sections for part in section(report)),
            "</html>\n",
        ]
    )


def _tag(name: str, *content: object, kind: str = "") -> Markup:
    inner = "".join(part if isinstance(part, Markup) else escape(str(part)) for part in content)
    return Markup(f'<{name} class="{kind}">{inner}</{name}>' if kind else f"<{name}>{inner}</{name}>")


def _table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    """Rows past the first few are folded away."""
    head = _tag("tr", *(_tag("th", title) for title in titles))
    lines = [_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows]
    shown, rest = lines[:SHOWN_ROWS], lines[SHOWN_ROWS:]
    more = _tag("details", _tag("summary", f"{len(rest):,} more"), _tag("table", head, *rest)) if rest else ""
    return Markup(_tag("table", head, *shown) + more)


def _bar(value: float, largest: float, text: object) -> Markup:
    return Markup(f'<span class="bar" style="width:{55 * value / (largest or 1):.1f}%"></span>{escape(str(text))}')


def _head(report: Mapping[str, Json]) -> Iterator[str]:
    before, after = (sum(report["operators"][side].values()) for side in ("before", "after"))
    validation = report["validation"]
    verdict = "not run"
    if validation:
        verdict = _tag("span", "passed", kind="good") if validation["passed"] else _tag("span", "failed", kind="bad")
    facts = {
        "Size": file_size(report["bytes"]),
        "Operators": f"{before:,} → {after:,}",
        "Oldest runtime": report["oldest_runtime"],
        "Validation": verdict,
    }
    if arena := report["arena"]:
        facts["Arena"] = f"{arena['bytes']:,} bytes"
        if strips := arena["strips"]:
            facts["Extra multiply-adds"] = f"{strips['extra_multiply_adds']:,} on {strips['multiply_adds']:,}"
    yield _tag("h1", report["source"])
    yield _tag(
        "p", f"Converted to {'OpenVINO IR' if report['format'] == 'OPENVINO' else 'TFLite'} by toco-py", kind="dim"
    )
    yield _tag("dl", *(_tag("div", _tag("dt", name), _tag("dd", value)) for name, value in facts.items()))


def _validation(report: Mapping[str, Json]) -> Iterator[str]:
    if not (v := report["validation"]):
        return
    yield _tag("h2", "Validation")
    yield _tag(
        "p", f"Compared {v['subject']} with {v['reference']}, on {counted(v['samples'], 'sample')} ({v['origin']})."
    )
    if v["failure"]:
        yield _tag("p", v["failure"], kind="bad")
    if v["divergence"]:
        yield _tag("p", Divergence(**v["divergence"]), kind="bad")
    if v["outputs"]:
        yield _table(["Output", "Result"], [(output["name"], OutputCheck(**output).finding) for output in v["outputs"]])
    yield from (_tag("p", note, kind="dim") for note in v["notes"])


def _inputs_and_outputs(report: Mapping[str, Json]) -> Iterator[str]:
    yield _tag("h2", "Inputs and outputs")
    for signature in report["signatures"]:
        if len(report["signatures"]) > 1:
            yield _tag("h3", signature["key"])
        rows = [
            (
                Markup(_tag("span", f"{side} ", kind="dim") + escape(tensor["name"])),
                tensor["type"]
                + dims.show("?" if size is None else size for size in tensor["shape"])
                + (f", padded; {tensor['count']} holds the valid size" if "count" in tensor else ""),
                f"{tensor['scale']:.7g}, {tensor['zero_point']}" if "scale" in tensor else "",
            )
            for side in ("input", "output")
            for tensor in signature[f"{side}s"]
        ]
        yield _table(["Name", "Type and shape", "Scale, zero point" if any(row[2] for row in rows) else ""], rows)


def _quantization(report: Mapping[str, Json]) -> Iterator[str]:
    if not (found := report["quantization"]):
        return
    yield _tag("h2", "Quantisation")
    if found["snr_db"]:
        rows = [(name, f"{snr:.1f} dB") for name, snr in found["snr_db"].items()]
        yield _table(["Output", "Signal-to-noise ratio on the calibration samples"], rows)
    for scheme, group in itertools.groupby(found["operators"], lambda operator: operator["scheme"]):
        rows = [(operator["node"], operator["operator"]) for operator in group]
        yield _tag("h3", f"{counted(len(rows), 'operator')}: {scheme}")
        yield _table(["Node", "Operator"], rows)


def _errors(report: Mapping[str, Json]) -> Iterator[str]:
    yield _tag("h2", "Error by layer")
    if not (layers := report["layer_errors"]):
        yield _tag("p", "Not measured. Add --validate, with --validation_data if need be.", kind="dim")
        return
    yield _tag(
        "p",
        "Signal-to-noise ratio against the graph as imported; higher is better."
        " Error adds up along the graph, so look for where the line drops.",
        kind="dim",
    )
    yield error_chart(sorted(layers, key=lambda layer: layer["position"]))
    rows = [(layer["node"], layer["operator"], f"{layer['snr_db']:.1f} dB") for layer in layers]
    yield _table(["Node, worst first", "Operator", "Signal-to-noise ratio"], rows)


def _sizes(report: Mapping[str, Json]) -> Iterator[str]:
    if layers := report["layer_sizes"]:
        yield _tag("h2", "Size by layer")
        rows = [(x["node"], x["operator"], _bar(x["bytes"], layers[0]["bytes"], file_size(x["bytes"]))) for x in layers]
        yield _table(["Node, largest first", "Operator", "Constants"], rows)


def _operators(report: Mapping[str, Json]) -> Iterator[str]:
    yield _tag("h2", "Operators")
    largest = max((count for counts in report["operators"].values() for count in counts.values()), default=0)
    tables = [
        _table([title, "Count"], [(op, _bar(count, largest, count)) for op, count in report["operators"][side].items()])
        for side, title in (("before", "Before"), ("after", "After"))
    ]
    yield _tag("div", *(_tag("div", table) for table in tables), kind="pair")


def _delegates(report: Mapping[str, Json]) -> Iterator[str]:
    yield _tag("h2", "What blocks delegates")
    yield _tag("h3", "Dynamic tensors")
    if dynamic := report["dynamic_tensors"]:
        yield _tag(
            "p", "From these nodes on, sizes depend on the data. Most accelerators take only static sizes.", kind="dim"
        )
        yield _table(["Node", "Operator", "Shape"], [(x["node"], x["operator"], x["shape"]) for x in dynamic])
    else:
        yield _tag("p", "None: every size follows from the inputs' shapes.", kind="good")
    is_for_cpu = report["device"] == "CPU"
    if (refused := report["not_in_xnnpack" if is_for_cpu else "left_on_cpu"]) is None:
        return
    yield _tag("h3", "Operators that XNNPACK will not take" if is_for_cpu else "Operators that stay on the CPU")
    if refused:
        rows = [(f"{x['operator']}: {x['reason']}", x["count"], "".join(x["nodes"][:1])) for x in refused]
        yield _table(["Operator and reason", "Count", "First node"], rows)
    else:
        yield _tag("p", "None.", kind="good")
