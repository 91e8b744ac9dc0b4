"""YAML without the guesses of its version 1.1, which PyYAML makes by default."""

import re
from typing import Any, ClassVar, get_args, get_origin

import yaml

from shiftlens.runs.settings import RunSettings


def _holds_text(kind: Any) -> bool:
    return kind is str or (get_origin(kind) is not dict and any(map(_holds_text, get_args(kind))))


# Keys whose values are names, so that the class 1.10 or True stays as it was typed.
TEXT_KEYS = {"description", "plugins"} | {
    name for name, field in RunSettings.model_fields.items() if _holds_text(field.annotation)
}
_TAG = "tag:yaml.org,2002:"
_PLAIN = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?[0-9]+(_[0-9]+)*|0x[0-9a-fA-F]+",
    "float": r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    """Reads plain values as YAML 1.2 does: 010 is ten, and no, 1:30 and 2024-13-45 are text."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        None: [(_TAG + tag, re.compile(f"(?:{pattern})$")) for tag, pattern in _PLAIN.items()]
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, value in node.value:
            if str(key.value) in seen:  # PyYAML would keep the last in silence
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
            if str(key.value) in TEXT_KEYS:
                _keep_as_text(value)
        return node

    def construct_integer(self, node: yaml.ScalarNode) -> int:
        return int(node.value, 16 if "x" in node.value else 10)


_Loader.add_constructor(_TAG + "int", _Loader.construct_integer)


def _keep_as_text(node: yaml.Node | None) -> None:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _keep_as_text(item)
    elif isinstance(node, yaml.ScalarNode) and node.tag != _TAG + "null":
        node.value = node.value.removeprefix("+") if node.tag == _TAG + "int" else node.value  # one class
        node.tag = _TAG + "str"


def load_yaml(text: str | bytes, as_text: bool = False) -> Any:
    loader = _Loader(text)
    node = loader.get_single_node()
    if as_text:
        _keep_as_text(node)
    try:
        return node and loader.construct_document(node)
    except ValueError as error:  # a value that does not fit its explicit tag
        raise yaml.MarkedYAMLError(problem=str(error)) from None
