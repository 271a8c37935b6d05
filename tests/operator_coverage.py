"""A pytest plugin: a run of the whole suite fails unless every operator in the converter map was exercised.

An operator counts when its converter returned in a test that also ran a converted model, and passed.
"""

import pytest

import runtimes
from toco_py.frontend.tensorflow.converter_map import converter_map
from toco_py.frontend.tensorflow.importer import Importer
from toco_py.interpreter import Interpreter

# The importer resolves or skips these without calling a converter. They count once their graph imports.
STRUCTURAL = {"Placeholder", "PlaceholderV2", "LegacyFedInput", "Merge", "RefMerge", "Exit", "RefExit"}
STRUCTURAL |= {"NoOp", "Assert", "ControlTrigger", "PrintV2", "DisableCopyOnRead"}
STRUCTURAL |= {"TensorArrayClose", "TensorArrayCloseV2", "TensorArrayCloseV3"}
BUILT_IN = set(converter_map())
exercised = set()


def _after(patch, owner, name, observe):
    original = getattr(owner, name)

    def observed(*arguments, **keywords):
        result = original(*arguments, **keywords)
        observe(*arguments)
        return result

    patch.setattr(owner, name, observed)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    converted, runs = set(), []

    def note_node(importer, node, *others):
        if not (importer.options.enable_select_tf_ops or importer.options.force_select_tf_ops):  # else maybe as Flex
            converted.add(node.op)

    def note_graph(importer, *others):
        converted.update(STRUCTURAL.intersection(node.op for node in importer.source.nodes.values()))

    with pytest.MonkeyPatch.context() as patch:
        _after(patch, Importer, "convert_node", note_node)
        _after(patch, Importer, "run", note_graph)
        _after(patch, Interpreter, "run", lambda *arguments: runs.append("interpreter"))
        _after(patch, runtimes, "run", lambda *arguments: runs.append("runtime"))
        result = yield
    if runs:
        item.user_properties.append(("operators", sorted(converted)))  # a report carries these across processes
    return result


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        exercised.update(dict(report.user_properties).get("operators", ()))


def pytest_sessionfinish(session):
    config = session.config
    chosen = config.args_source is config.ArgsSource.ARGS or any(
        config.getoption(name, None) for name in ("keyword", "markexpr", "lf", "deselect", "ignore", "collectonly")
    )
    if not chosen and not hasattr(config, "workerinput") and (missing := sorted(BUILT_IN - exercised)):
        config.get_terminal_writer().line(f"\nNo passing test exercises: {' '.join(missing)}", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
