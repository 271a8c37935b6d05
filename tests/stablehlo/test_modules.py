"""The stored module: its versions, its limits, and what is said of one that cannot be converted."""

import itertools
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jaxlib.mlir.dialects import stablehlo

import toco_py
from jax_oracle import check, export, graph_of, serialized
from oracle import floats
from toco_py.frontend.stablehlo.bytecode import versions

X = floats(2, 6, 6, 3)
VECTOR = "tensor<3xf32>"


def varied(x):
    y = lax.conv_general_dilated(x, floats(3, 3, 3, 4), (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    y = lax.reduce_window(jnp.exp(jnp.tanh(y)), -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID").reshape(-1, 4)
    order = jnp.argsort(y[:, 0])
    y = y[order].at[order // 2].add(y) @ floats(4, 5)
    return lax.scan(lambda c, row: (lax.cond(row[0] > 0, jnp.sin, jnp.cos, c + row), c), y[0], y)[1], y.argmax(1)


@pytest.fixture(scope="module")
def exported():
    return export(varied, X)


# Each is the first with another version of the bytecode, or of one of the ops above.
@pytest.mark.parametrize(
    "version", ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0", "1.1.0", "1.6.0", "1.10.0", "newest"]
)
def test_older_and_newer_versions(exported, version):
    module = serialized(exported.mlir_module(), stablehlo.get_current_version() if version == "newest" else version)
    check(varied, X, exported=graph_of(exported, module), on=["xnnpack"])


def test_each_mutation_gives_a_model_or_an_error(exported, tmp_path):
    for at, each in enumerate([exported, export(varied, X, shapes=["b, ..."])]):
        (tmp_path / f"{at}.pb").write_bytes(graph_of(each, each.mlir_module_serialized))
    command = [
        sys.executable,
        Path(__file__).parents[1] / "fuzzing/mutate.py",
        "--count",
        "400",
        *sorted(tmp_path.iterdir()),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.split()[0]) > 20


def convert_text(functions):
    return toco_py.convert(graph_of(export(jnp.sin, floats(3)), serialized(functions)))


def function(name, *lines):
    return f"func.func @{name}(%0: {VECTOR}) -> {VECTOR} {{ {' '.join(lines)} return %{len(lines)} : {VECTOR} }}\n"


def call(name, at):
    return f"%{at + 1} = func.call @{name}(%{at}) : ({VECTOR}) -> {VECTOR}"


def test_recursion_is_refused():
    with pytest.raises(toco_py.ConversionError, match="calls itself"):
        convert_text(function("main", call("main", 0)))


def test_exponential_inlining_is_refused():
    names = ["main", *(f"f{depth}" for depth in range(40))]
    calls = "".join(function(name, call(inner, 0), call(inner, 1)) for name, inner in itertools.pairwise(names))
    with pytest.raises(toco_py.ConversionError, match="more than 1000000 operations"):
        convert_text(calls + function(names[-1]))


def test_deep_regions_are_refused():
    inner = f"stablehlo.return %0 : {VECTOR}"
    for depth in range(50, 0, -1):
        case = f'%{depth} = "stablehlo.case"(%index) ({{ {inner} }}) : (tensor<i32>) -> {VECTOR}'
        inner = f"{case} stablehlo.return %{depth} : {VECTOR}"
    with pytest.raises(toco_py.ConversionError, match="nest more than 40"):
        convert_text(function("main", f"%index = stablehlo.constant dense<0> : tensor<i32> {case}"))


def test_newer_op_is_refused_by_name():
    sine = export(jnp.sin, floats(3))
    assert "sine_v2" in versions.PROPERTIES
    with pytest.raises(toco_py.ConversionError, match=r"vhlo\.sine_v9 .* newer than toco-py"):
        toco_py.convert(graph_of(sine, re.sub(rb"sine_v\d", b"sine_v9", sine.mlir_module_serialized)))


def test_newer_bytecode_is_refused():
    sine = export(jnp.sin, floats(3))
    with pytest.raises(toco_py.ConversionError, match="bytecode of version 7"):
        toco_py.convert(graph_of(sine, b"ML\xefR\x0f" + sine.mlir_module_serialized[5:]))


def test_error_names_the_line_that_called_the_library():
    def spectrum(x):
        with jax.named_scope("head"):
            return jnp.linalg.eigvals(x)

    line = spectrum.__code__.co_firstlineno + 2
    with pytest.raises(toco_py.ConversionError, match=rf"head/.*eig.*' at test_modules\.py:{line}: .*lapack_sgeev"):
        toco_py.convert(export(spectrum, floats(3, 3)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.astype("float8_e4m3fn").astype("float32"), "8-bit float"),
        (lambda x: jax.random.normal(jax.random.key(x.argmax(), impl="rbg"), (3,)), "threefry"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(toco_py.ConversionError, match=message):
        toco_py.convert(export(function, floats(3)))


def test_other_forms_of_an_export_are_named(exported):
    for data, message in [(exported.serialize(), "deserialize"), (exported.mlir_module_serialized, "bare StableHLO")]:
        with pytest.raises(toco_py.ConversionError, match=message):
            toco_py.convert(data)


def test_input_shapes_are_held_to_the_symbolic_ones():
    pairs = export(lambda x: x.reshape(-1, 2).sum(1), floats(4), shapes=["2 * n"])
    check(lambda x: x.reshape(-1, 2).sum(1), floats(6), exported=pairs, input_shapes=[[6]])
    with pytest.raises(toco_py.ConversionError, match=r"remainder.*Check --input_shapes"):
        toco_py.convert(pairs, input_shapes=[[5]])


@pytest.mark.parametrize("platforms", [["tpu", "cpu"], ["cuda"], ["tpu"]])
def test_other_platforms(platforms):
    def function(x):
        return jnp.cumsum(jax.nn.gelu(x, approximate=False), 1), lax.top_k(x, 2), jnp.sort(x)

    check(function, X, exported=export(function, X, platforms=platforms), on=["xnnpack"])
