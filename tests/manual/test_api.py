"""docs/api.md is exactly the public interface. What it lists is promised, so a change here is a decision."""

import dis
import importlib
import inspect
import pkgutil
import re
import tomllib

import pytest

import dimfuse
from support.manual import ROOT, read, rows, section, spans

PAGE = read("api.md")
MODULES = re.findall(r"^## (dimfuse\S*)$", PAGE, re.MULTILINE)
LAYERS = "shapes", "lowering", "codegen", "runtime"

RESULTS = {
    "a tensor of a report": "_report.report:TensorReport",
    "a constraint or an assumption": "shapes.graph:Constraint",
    "a data size": "shapes.graph:DataSize",
    "an equality": "shapes.frontend:Equality",
    "a distributed tensor of a report": "_mesh.inferring:Distribution",
    "a source, which is a node of your program": "shapes.graph:Source",
    "an explanation": "codegen.explain:Explanation",
    "an explanation on a plug-in's device": "devices._explanation:DeviceExplanation",
    "a kernel": "codegen.explain:KernelReport",
    "a collective": "codegen.explain:CollectiveReport",
    "the report of a pass": "shapes.graph:PassReport",
    "a miss": "shapes.graph:Miss",
    "a step of a timeline": "_memory.report:Moment",
    "a rank's memory": "_memory.report:RankMemory",
    "a custom op": "_custom.op:CustomOp",
    "the launcher of a custom kernel": "lowering.custom.launcher:Launcher",
    "a tensor of a custom kernel": "lowering.custom.launcher:Pointer",
    "a page": "_view.page:Page",
}
# Other layers use these, so they have no underscore. Users are promised nothing about them.
INTERNAL_MEMBERS = {
    "Constraint": "explain_failure on_data",
    "DataSize": "bounds",
    "DeviceArray": "memory",
    "DeviceExplanation": "of",
    "DistributedArray": "is_whole made of sharding stored",
    "Int4Matrix": "tiles",
    "Launcher": "finish",
    "ShapeError": "culprits headline is_traced",
    "Source": "options",
    "TensorType": "bounds contents steps",
}
INTERNAL_VARIABLES = {"DIMFUSE_IMITATION_CACHE", "DIMFUSE_TEST_NVRTC"}


def imported(module):
    if "torch" in module:
        pytest.importorskip("torch")
    return importlib.import_module(module)


def entries(cells):
    """Each name in the cells, with its arguments if it has any."""
    return dict(re.fullmatch(r"(\w+)(.*)", span).groups() for cell in cells for span in spans(cell))


def first_cells(heading):
    return [row[0] for row in rows(section(PAGE, heading))]


def members_listed(heading):
    return {
        "".join(spans(name)) or name: entries([members]) for name, members in rows(section(PAGE, heading))
    }


def internal_members(cls):
    return {*INTERNAL_MEMBERS.get(cls.__name__, "").split()}


def members_of(cls):
    """The methods, the fields and what the constructor assigns, in our own classes."""
    names = set()
    for base in cls.__mro__:
        if base.__module__.startswith("dimfuse"):
            names |= {*vars(base), *inspect.get_annotations(base)}
            if inspect.isfunction(constructor := vars(base).get("__init__")):
                names |= {x.argval for x in dis.get_instructions(constructor) if x.opname == "STORE_ATTR"}
    return {name for name in names if name[0] != "_"} - internal_members(cls)


def arguments_of(function):
    """As the page writes them: without types, and without `self`."""
    hidden, parameters = (
        {"self", *internal_members(function)},
        inspect.signature(function).parameters.values(),
    )
    shown = inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name not in hidden])
    return re.sub(r"<class 'numpy\.(\w+)'>", r"np.\1", str(shown))


def check_members(cls, listed):
    assert {*listed} == members_of(cls), cls
    for name, arguments in listed.items():
        assert not arguments or name + arguments == name + arguments_of(getattr(cls, name))


def test_every_public_module_has_a_section():
    found = {x.name for x in pkgutil.iter_modules(dimfuse.__path__) if x.name[0] != "_"} - {*LAYERS}
    assert {*MODULES} == {"dimfuse", *(f"dimfuse.{name}" for name in found)}


@pytest.mark.parametrize("name", MODULES)
def test_a_module_exports_what_is_listed(name):
    module, listed = imported(name), entries(first_cells(name))
    assert listed.keys() == {*module.__all__}
    inner = pkgutil.iter_modules(getattr(module, "__path__", []))
    assert module is dimfuse or all(x.name[0] == "_" for x in inner)


@pytest.mark.parametrize("name", sorted({*MODULES} - {"dimfuse.ops"}))
def test_functions_take_the_listed_arguments(name):
    module = imported(name)
    for export, arguments in entries(first_cells(name)).items():
        if arguments or inspect.isfunction(getattr(module, export)):
            assert export + arguments == export + arguments_of(getattr(module, export))


@pytest.mark.parametrize("name", MODULES)
def test_classes_have_the_listed_members(name):
    module, listed = imported(name), members_listed("Members of classes")
    for export in module.__all__:
        if inspect.isclass(cls := getattr(module, export)):
            check_members(cls, listed.get(export, {}))


def test_results_have_the_listed_members():
    listed = members_listed("Members of results")
    listed["an explanation on a plug-in's device"] |= listed["an explanation"]
    assert listed.keys() == RESULTS.keys()
    for result, members in listed.items():
        check_members(pkgutil.resolve_name(f"dimfuse.{RESULTS[result]}"), members)


@pytest.fixture(scope="module")
def source():
    files = (file for folder in ("api", *LAYERS) for file in (ROOT / folder).rglob("*.py"))
    return "".join(file.read_text("utf-8") for file in files)


def test_the_variables_are_those_that_the_source_reads(source):
    found = re.findall(r'(?:environ\.get\("|environ\["|getenv\("|"(?=DIMFUSE_))([A-Z_]+)"', source)
    found += re.findall(r'"([A-Z_]+)" (?:not )?in os\.environ', source)
    assert {*entries(first_cells("Environment variables"))} == {*found} - INTERNAL_VARIABLES


def test_the_entry_points_are_those_that_are_read_or_offered(source):
    offered = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["entry-points"]
    groups = re.findall(r'GROUP = "(dimfuse\..+)"', source)
    assert len(groups) == source.count("entry_points(group=")
    assert {cell.strip("`") for cell in first_cells("Entry points")} == {*groups, *offered}
