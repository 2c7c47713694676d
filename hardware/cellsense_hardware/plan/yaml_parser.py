"""YAML as plain data in which every value is text, so that `001`, `NO` and `1e3` stay names."""

from typing import Any

import yaml

from cellsense_live.core.errors import CellSenseError

MAX_BYTES = 2_000_000
MAX_DEPTH = 16
MAX_VALUES = 200_000

_TAG_PREFIX = "tag:yaml.org,2002:"
_PATH_HINT = "Write a Windows path in single quotes, or with / in place of \\."


def parse_yaml(source: bytes | str) -> Any:
    """Return nested dicts, lists, strings and None. A duplicate key is an error."""
    if len(source) > MAX_BYTES:
        raise CellSenseError(f"A plan may have {MAX_BYTES:,} bytes, and this one has more.")
    try:
        _check_depth(source)
        root = yaml.compose(source, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        raise CellSenseError(_describe_syntax_error(error, source)) from None
    except (yaml.YAMLError, UnicodeError):
        raise CellSenseError("This is not UTF-8 text. Save the plan as UTF-8.") from None
    return None if root is None else _NodeConverter().convert(root, 0)


def _check_depth(source: bytes | str) -> None:
    # Composing is recursive, and would overflow the stack; parsing is not.
    depth = 0
    for event in yaml.parse(source, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _make_depth_error()


def _make_depth_error() -> CellSenseError:
    return CellSenseError(f"A plan may be nested {MAX_DEPTH} deep, and this one is deeper.")


def _describe_syntax_error(error: yaml.MarkedYAMLError, source: bytes | str) -> str:
    line_index = error.problem_mark.line if error.problem_mark else 0
    line = repr(source.splitlines()[line_index : line_index + 1])
    previous_line = repr(source.splitlines()[max(line_index - 1, 0) : line_index])
    hint = "Check its indentation, brackets and quotes, and that a space follows each colon."
    if "escape" in str(error.problem) or "hex" in str(error.problem):
        hint = _PATH_HINT
    elif "\\t" in line:
        hint = "Indent with spaces, not tabs."
    elif "\\xa0" in previous_line + line:
        hint = "It, or the line above, has a no-break space. Type a plain space there."
    elif "```" in line:
        hint = "Remove the line of ``` that was copied with the plan."
    elif "another document" in str(error.problem):
        hint = "A file holds one plan: remove the line of ---."
    return f"Line {line_index + 1} is not valid YAML: {error.problem}. {hint}"


class _NodeConverter:
    """Converts nodes and counts them, since a few aliases can expand to millions of values."""

    def __init__(self) -> None:
        self._value_count = 0

    def convert(self, node: yaml.Node, depth: int) -> Any:
        self._value_count += 1
        if self._value_count > MAX_VALUES:
            raise CellSenseError(f"A plan may have {MAX_VALUES:,} values, and this one has more.")
        if depth > MAX_DEPTH:
            raise _make_depth_error()
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, depth + 1) for item in node.value]
        if any(character < " " for character in node.value) and getattr(node, "style", "") == '"':
            raise CellSenseError(
                f"Line {_get_line_number(node)}: inside double quotes, \\ starts a "
                "control character. " + _PATH_HINT
            )
        return None if node.tag == f"{_TAG_PREFIX}null" else node.value

    def _convert_mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        explicit: dict[str, Any] = {}
        for key, value_node in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise CellSenseError(f"Line {_get_line_number(key)}: a key must be a plain name.")
            value = self.convert(value_node, depth)
            parts = value if isinstance(value, list) else [value]
            if key.tag == f"{_TAG_PREFIX}merge" and all(isinstance(part, dict) for part in parts):
                for part in parts:
                    merged = part | merged
            elif key.value in explicit:
                raise CellSenseError(
                    f"Line {_get_line_number(key)}: `{key.value}` is given twice. Keep only one."
                )
            else:
                explicit[key.value] = value
        return merged | explicit


def _get_line_number(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
