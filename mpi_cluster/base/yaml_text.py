"""YAML as people mean it: 1e-3 is a number, 010 is ten, NO and 2024-01-01 are names.

That is YAML 1.2's reading of plain values, where PyYAML has 1.1's. A repeated key is an error.
"""

import math
import re
from typing import Any, ClassVar

import yaml

from mpi_cluster.errors import UserError

TAG = "tag:yaml.org,2002:"
DIGITS = r"[0-9]+(_[0-9]+)*"
PLAIN_VALUES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": rf"[-+]?{DIGITS}",
    "float": rf"[-+]?({DIGITS}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?\.(inf|nan)",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        node = super().compose_node(parent, index)
        # No config needs one, and a few lines of them can stand for billions of values.
        if isinstance(event, yaml.AliasEvent) and not isinstance(node, yaml.ScalarNode):
            raise _fault("an alias may stand only for a single value", event.start_mark)
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key_node, _ in node.value:
            key = self.construct_object(key_node)
            if key in seen:
                raise _fault(f"the key {key} is repeated; keep only one", key_node.start_mark)
            seen.add(key)
        return mapping


class _Dumper(yaml.SafeDumper):
    """Quotes any text that either version of YAML would take for something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Loader.add_constructor(f"{TAG}int", lambda _, node: int(node.value))
for _name, _pattern in PLAIN_VALUES.items():
    for _owner in (_Loader, _Dumper):
        _owner.add_implicit_resolver(TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)


def parse(text: str | bytes, source: str) -> Any:
    """The value of a YAML document. `source` says in messages where it came from."""
    try:
        return yaml.load(text, _Loader)
    except yaml.reader.ReaderError:
        raise UserError(f"{source} is not UTF-8 text. Name a YAML file, saved as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        raise UserError(_describe(error, source)) from None
    except (ValueError, LookupError, AttributeError, RecursionError) as error:  # as from !!float x
        raise UserError(f"{source} has a value that cannot be read: {error}.") from None


def unquoted(text: str) -> Any:
    """The number or boolean that text would be without its quotes; other text as it is."""
    plain = any(re.fullmatch(pattern, text) for pattern in PLAIN_VALUES.values())
    return parse(text, repr(text)) if plain else text


def dump(value: Any) -> str:
    return yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=math.inf
    )


def _fault(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _describe(error: yaml.MarkedYAMLError, source: str) -> str:
    mark, problem = error.problem_mark, error.problem or ""
    place = f"{source}, line {mark.line + 1}" if mark else source
    context = error.context or ""
    if "'\\t'" in problem:
        return f"{place}: YAML allows no tab here. Use spaces."
    if "alias" in context or "undefined alias" in problem:
        return f"{place}: a value that starts with * needs quotes, as in '*.h5'."
    if mark and re.search(r"\bin *$", (mark.buffer or "")[: mark.pointer]):
        return f"{place}: in a list, such a condition needs quotes, as in ['class in [1, 2]']."
    if mark and mark.buffer and "\xa0" in mark.buffer:
        line = mark.buffer[: mark.buffer.index("\xa0")].count("\n") + 1
        if line <= mark.line + 1 and type(error) is not yaml.MarkedYAMLError:
            problem += f"; line {line} has a non-breaking space, which is not a space to YAML"
    start = error.context_mark
    context = f" ({context} from line {start.line + 1})" if context and start else ""
    cure = " Check the indentation, brackets and quotes, and put a space after each colon."
    return f"{place}: {problem}{context}.{'' if type(error) is yaml.MarkedYAMLError else cure}"
