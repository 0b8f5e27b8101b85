"""JSON schemas of KServe's resources, from the classes that its SDK generates from its API."""

import ast
import re
from functools import cache

from tests.zoo.sources import package_file

_PLAIN = {"str": "string", "int": "integer", "bool": "boolean"}


@cache
def _fields():
    """The type of each field of each class. The package is read, and never imported."""
    classes = {}
    for file in package_file("kserve==0.21.0", "kserve/models").glob("v1*.py"):
        [definition] = (n for n in ast.parse(file.read_text()).body if isinstance(n, ast.ClassDef))
        assignments = (n for n in definition.body if isinstance(n, ast.Assign))
        tables = {n.targets[0].id: ast.literal_eval(n.value) for n in assignments}
        types, keys = tables["openapi_types"], tables["attribute_map"]
        classes[definition.name] = {keys[name]: kind for name, kind in types.items()}
    return classes


def schema_of(kind, value):
    """As much of the schema as `value` uses. Kubernetes's own types are left open."""
    if kind in _PLAIN:
        return {"type": _PLAIN[kind]}
    if inner := re.fullmatch(r"list\[(.+)]", kind):
        return {"type": "array", "prefixItems": [schema_of(inner[1], item) for item in value]}
    if kind == "dict(str, str)":
        return {"type": "object", "additionalProperties": {"type": "string"}}
    if (fields := _fields().get(kind)) is None:
        assert re.match("V1[A-Z]", kind), kind
        return {"type": "object"}
    properties = {key: schema_of(fields[key], value[key]) for key in fields.keys() & value}
    return {"type": "object", "properties": properties, "additionalProperties": False}
