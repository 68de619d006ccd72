"""A YAML file as a tree of text with line numbers, within limits on its size.

No tag is resolved, so nothing is constructed, and a value's type comes from its field: `id: 007` is a name, and
`1e-05`, which YAML 1.1 reads as text, is a number.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import isfinite
from pathlib import Path
from typing import Any, NoReturn

import yaml

from ...arguments import format_suggestion
from ...errors import UsageError

MAX_FILE_BYTES, MAX_VALUES, MAX_DEPTH = 64 << 20, 2_000_000, 32  # an alias counts as all the values that it repeats
NULLS = ("", "~", "null", "Null", "NULL")
BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
CONTAINER_NAMES: dict[type, str] = {dict: "a mapping", list: "a list"}
LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Node:
    """A value, which is None, text, a list or a dict, and where it is: `key` is its field, or its list's."""

    __slots__ = ("key", "line", "path", "value")

    def __init__(self, value: Any, path: Path, line: int, key: str) -> None:
        self.value, self.path, self.line, self.key = value, path, line, key

    def __bool__(self) -> bool:
        return bool(self.value)

    def __getitem__(self, key: str) -> "Node":
        """Return the field `key`, which has the value None if it is absent."""
        fields: dict[str, Node] = self._get_value(dict, "a mapping", {})
        return fields[key] if key in fields else Node(None, self.path, self.line, key)

    def reject(self, predicate: str) -> NoReturn:
        """Raise `UsageError` with the file, the line, the key and `predicate`."""
        raise UsageError(f"{self.path}, line {self.line}: {self.key:.60} {predicate}")

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Add this node's location to a `UsageError` of the block."""
        try:
            yield
        except UsageError as error:
            if str(error).startswith(str(self.path)):
                raise
            self.reject(f"is invalid: {error}")

    def _get_value(self, kind: type, description: str, default: Any = None) -> Any:
        value = default if self.value is None else self.value
        if value is None:
            self.reject("is missing")
        if not isinstance(value, kind):
            actual = CONTAINER_NAMES.get(type(value), f"{value!r:.60}")
            self.reject(f"must be {description}, not {actual}")
        return value

    def validate_keys(self, keys: str) -> "Node":
        """Return this mapping, or reject a key that is not among the space-separated `keys`."""
        known = keys.split()
        for key, node in self._get_value(dict, "a mapping", {}).items():
            if key not in known:
                node.reject(f"is an unknown key{format_suggestion(key, known) or '; the keys are ' + ', '.join(known)}")
        return self

    def unwrap(self, key: str) -> "Node":
        """Return the list in a message's only field, `key`. Robowflex writes such a message as the list itself."""
        return self if isinstance(self.value, list) else self.validate_keys(key)[key]

    def get_items(self, count: int | None = None) -> list["Node"]:
        """Return the items of this list, of which there must be `count`, if given. An absent list is empty."""
        items: list[Node] = self._get_value(list, "a list", [])
        if items and items[-1].value == "...":
            self.reject("was truncated by `ros2 topic echo`; pass it --full-length")
        if count not in (None, len(items)):
            self.reject(f"must have {count} items, not {len(items)}")
        return items

    def get_text(self, default: str | None = None) -> str:
        return str(self._get_value(str, "text", default))

    def get_boolean(self) -> bool:
        """Return this boolean, or False if it is absent."""
        if (text := self.get_text("false").lower()) not in BOOLEANS:
            self.reject(f"must be true or false, not {text!r:.60}")
        return BOOLEANS[text]

    def get_number(self, default: str | None = None) -> float:
        text = self._get_value(str, "a number", default)
        try:
            if isfinite(number := float(text)):
                return number
        except ValueError:
            pass
        self.reject(f"must be a finite number, not {text!r:.60}")

    def get_integer(self) -> int:
        if not (number := self.get_number()).is_integer():
            self.reject(f"must be an integer, not {number:g}")
        return int(number)

    def get_vector(self, axes: Sequence[str] = "xyz") -> tuple[float, ...]:
        """Return a list of numbers, or a mapping of them by `axes`, in which x, y and z default to 0."""
        if isinstance(self.value, list):
            return tuple([item.get_number() for item in self.get_items(len(axes))])
        self.validate_keys(" ".join(axes))
        return tuple([self[axis].get_number(None if axis == "w" else "0") for axis in axes])


def read_yaml(path: Path) -> Node:
    """Return the one mapping in the file `path`. Raise `UsageError` if it is unreadable, invalid or over a limit."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            cause = f"it is over the limit of {MAX_FILE_BYTES >> 20} MB" if path.is_file() else "No such file"
            raise UsageError(f"{path}: {cause}")
        content = path.read_bytes()
        documents = [node for node in _build_documents(yaml.parse(content, LOADER), path) if node]
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        index = error.problem_mark.line if error.problem_mark else 0
        text = b"".join(content.splitlines()[index : index + 1]).decode(errors="replace")
        raise UsageError(f"{path}, line {index + 1}: it is not valid YAML: {error.problem}, in {text!r:.80}") from None
    except yaml.YAMLError:
        raise UsageError(f"{path}: it is not UTF-8 text; save the file as UTF-8") from None
    if len(documents) != 1:
        raise UsageError(f"{path} must have one message, and has {len(documents)}")
    return documents[0]


def _build_documents(events: Iterator[Any], path: Path) -> list[Node]:
    """Build the tree with a stack, because PyYAML's composer recurses in C and has no limit on aliases."""
    root, value_count, key = Node([], path, 1, "the file"), 0, None
    stack: list[tuple[Node, str | None, int]] = [(root, None, 0)]  # open collections, with anchors and earlier counts
    anchors: dict[str | None, tuple[Any, int]] = {}  # each anchor's value and size
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            node, anchor, earlier_count = stack.pop()
            anchors[anchor] = node.value, value_count - earlier_count
        if not isinstance(event, yaml.NodeEvent):
            continue
        parent, size = stack[-1][0], 1
        line = event.start_mark.line + 1 if event.start_mark else parent.line
        node = Node(None, path, line, parent.key if key is None else key.value)
        if isinstance(event, yaml.ScalarEvent):
            node.value = None if not event.style and event.value in NULLS else event.value
            anchors[event.anchor] = node.value, size
        elif isinstance(event, yaml.CollectionStartEvent):
            node.value = {} if isinstance(event, yaml.MappingStartEvent) else []
            stack.append((node, event.anchor, value_count))
        elif event.anchor in anchors:
            node.value, size = anchors[event.anchor]
        else:
            node.reject(f"has the undefined alias *{event.anchor:.60}")
        value_count += size
        if value_count > MAX_VALUES or len(stack) > MAX_DEPTH:
            node.reject(f"takes the file over the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        if isinstance(parent.value, list):
            parent.value.append(node)
        elif key is not None:
            parent.value[key.value], node.line, key = node, key.line, None
        elif not isinstance(node.value, str) or node.value in parent.value:
            is_text = isinstance(node.value, str)
            node.reject(f"has the key {node.value!r:.60} twice" if is_text else "has a key that is not text")
        else:
            key = node
    return root.get_items()
