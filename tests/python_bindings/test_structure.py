"""The package's modules form layers, and learn about a pipe from the engine's plan."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import feedline as fl
from feedline import _inspection

PACKAGE = Path(fl.__file__).resolve().parent
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path.read_text()
    for path in PACKAGE.rglob("*.py")
}


def imports(node, modules):
    """Those that run, also inside a function. One for annotations alone never does."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0, "imports are absolute"
        names = (f"{node.module}.{alias.name}" for alias in node.names)
        yield from (name if name in modules else node.module for name in names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child, modules)


def order_of(sources):
    modules = {*sources, "feedline._native"}
    graph = {name: set(imports(ast.parse(text), modules)) for name, text in sources.items()}
    return list(graphlib.TopologicalSorter(graph).static_order())


def test_no_modules_import_each_other_in_a_circle():
    order = order_of(SOURCES)
    assert order.index("feedline._pipe") < order.index("feedline._loader")


def test_a_circle_through_an_import_in_a_function_is_found():
    with pytest.raises(graphlib.CycleError):
        order_of(SOURCES | {"feedline._pipe": "def f():\n from feedline import _loader"})


def test_only_a_recipe_reads_its_operator_and_arguments():
    readers = [name for name, text in SOURCES.items() if re.search(r"\._(op|args)\b", text)]
    assert readers == ["feedline._recipe"]


def test_the_stages_behind_episodes_do_not_act_on_the_loader_but_for_the_shard_point():
    samples = fl.IterableWrapper([(i, i % 2) for i in range(8)]).shuffle().fullsync()
    sharded = samples.sharding_filter()
    tasks = sharded.episodes(2, 1, 1, 3)
    for pipe, acts in (sharded, True), (tasks, False):
        plan = _inspection.plan_of(pipe)
        assert (plan.sharded, plan.fullsync, "shuffle" in plan.operators) == (True, acts, acts)
    assert _inspection.input_if(sharded, "sharding_filter") is samples
    assert _inspection.input_if(tasks, "sharding_filter") is None


def test_every_name_that_the_native_module_looks_up_exists():
    folder = Path(__file__).parents[2] / "python_bindings" / "src"
    code = "".join(path.read_text() for path in folder.glob("*.cc"))
    names = re.findall(r'(?:package_attribute|PackageAttribute \w+)\("([\w.]+)",\s*"(\w+)"', code)
    assert ("_values.cuda", "current_stream") in names
    for module, name in names:
        assert re.search(rf"^(def|class) {name}\b", SOURCES[f"feedline.{module}"], re.MULTILINE)
