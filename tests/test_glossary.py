"""The code obeys docs/glossary.md, and the names in docs/architecture.md exist."""

import ast
import pkgutil
import re
import tomllib
from collections import defaultdict
from functools import cache

from project.devtools.harness import CHECKOUT

GLOSSARY, ARCHITECTURE = ((CHECKOUT / f"docs/{name}.md").read_text() for name in ("glossary", "architecture"))
# Each is a set of places that hold one thing in different forms.
FORMS_OF_ONE_THING = [
    ("payouts/models/", "partners/models.py", "payouts/policy/", "payouts/api/replies.py"),
    ("partners/adapters/", "partners/sandbox/twins/"),
]


@cache
def modules():
    files = (file for package in ("partners", "payouts", "project") for file in (CHECKOUT / package).rglob("*.py"))
    source = (file for file in files if "migrations" not in file.parts)
    return {str(file.relative_to(CHECKOUT)): ast.parse(file.read_text()) for file in source}


def names_given_in(module):
    for node in ast.walk(module):
        match node:
            case ast.ClassDef(name) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.arg(name):
                yield name
            case ast.Name(name, ast.Store()) | ast.Attribute(_, name, ast.Store()):
                yield name


def words_of(name):
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def test_every_name_in_the_glossary_and_the_architecture_exists():
    names = re.findall(r"`((?:partners|payouts|project)\.[\w.]+)`", GLOSSARY + ARCHITECTURE)
    assert len(names) > 50
    for name in names:
        pkgutil.resolve_name(name)


def test_every_path_in_the_architecture_exists():
    paths = re.findall(r"`([\w/]+/(?:\w+\.\w+)?)`", ARCHITECTURE)
    assert len(paths) > 30
    assert [path for path in paths if not ((CHECKOUT / path).exists() or (CHECKOUT / "payouts" / path).exists())] == []


def test_the_architecture_has_the_layers_in_the_contracts_order():
    contracts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (layers,) = (each["layers"] for each in contracts if each.get("containers") == ["payouts"])
    table = ARCHITECTURE.partition("| Row |")[2].partition("\n\n")[0]
    rows = defaultdict(set)
    for row, packages in re.findall(r"^\| (\d+) \| (.*?) \|", table, re.MULTILINE):
        rows[row] |= set(re.findall(r"`(\w+)", packages))
    assert list(rows.values()) == [set(re.findall(r"\w+", layer)) for layer in layers]


def test_no_name_has_a_word_that_the_glossary_rules_out():
    ruled_out = set(re.findall(r"\w+", " ".join(re.findall(r"` \| ([a-z, ]+) \|$", GLOSSARY, re.MULTILINE))))
    assert {"errand", "hear", "gate"} <= ruled_out
    names = {(path, name) for path, module in modules().items() for name in (path, *names_given_in(module))}
    assert sorted((path, name) for path, name in names if words_of(name) & ruled_out) == []


def test_a_class_name_has_one_meaning():
    paths = defaultdict(list)
    for path, module in modules().items():
        for node in module.body:
            if isinstance(node, ast.ClassDef) and node.name != "Command" and not node.name.startswith("_"):
                paths[node.name].append(path)

    def is_one_thing(paths):
        places = (
            {place for place in forms for path in paths if path.startswith(place)} for forms in FORMS_OF_ONE_THING
        )
        return any(len(each) == len(paths) for each in places)

    assert {name: each for name, each in paths.items() if len(each) > 1 and not is_one_thing(each)} == {}
