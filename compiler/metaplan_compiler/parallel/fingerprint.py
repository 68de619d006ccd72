"""Digests of the code and values that an object reaches. They are equal in each run of a script."""

import gc
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from ctypes import CDLL
from hashlib import file_digest, sha256
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from cloudpickle import cloudpickle

from .pickling import LRU_CACHE_TYPE, find_imported_modules, find_user_modules

ATOMIC_TYPES = {type(None), bool, int, float, str, bytes}
REFLECTION_NAMES = {"getattr", "vars", "__dict__", "attrgetter", "eval", "globals"}  # these reach unnamed attributes
# The state of these objects, such as a process id or an unseeded generator's, differs between runs and is not an input.
VOLATILE_TYPE = re.compile(r"(asyncio|multiproc\w+|os|random|subprocess|tempfile|threading|tqdm)\.|numpy.random.[_m]")


def hash_file(path: str) -> str | None:
    """Return the digest of the file at `path`, or None if it cannot be read."""
    with suppress(OSError), open(path, "rb") as file:
        return file_digest(file, sha256).hexdigest()
    return None


def compute_digests(inputs: Mapping[str, object]) -> dict[str, str]:
    """Return the digest of each of `inputs` and of each of the user's extension modules, by name."""
    files = find_user_modules()
    digests = {name: str(hash_file(file)) for name, file in files.items() if not file.endswith(".py")}
    return digests | {name: _Hasher(value, files).digest for name, value in inputs.items()}


class _Hasher(cloudpickle.Pickler):  # type: ignore[misc]
    """Hashes the pickle of `root` as `digest`. Objects are pickled one by one, since some may have no pickle."""

    def __init__(self, root: object, files: dict[str, str]) -> None:
        super().__init__(SimpleNamespace(write=(digest := sha256()).update), protocol=4)
        self._files, self._names, self._indices, self._queue = files, set[str](), {id(root): 0}, [root]
        for value in self._queue:
            try:
                self._dump_root(self._normalize_object(value))
            except Exception:
                self._dump_root((type(value), getattr(value, "__dict__", None) or _describe_object(value)))
            if value is self._queue[-1]:  # the attributes that are named so far may extend the queue
                self._dump_root([self._get_attributes(item) for item in self._queue if type(item) is ModuleType])
        self.digest = digest.hexdigest()

    def _dump_root(self, value: object) -> None:
        self._root = value
        self.dump(value)

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:  # pickle's memo would distinguish equal strings
            return value.encode(errors="replace")
        if value is self._root or type(value) in ATOMIC_TYPES or type(value) in (tuple, list, dict):
            return None
        if id(value) not in self._indices:
            self._indices[id(value)] = len(self._queue)
            self._queue.append(value)
        return self._indices[id(value)]

    def _get_attributes(self, module: ModuleType) -> dict[str, Any]:
        scope = vars(module) if module.__name__ in self._files else {}
        names = scope if self._names & REFLECTION_NAMES else self._names
        return {name: value for name, value in scope.items() if name in names and not name.startswith("__")}

    def _is_user_module(self, name: str) -> bool:
        return name in self._files or name == "__main__" or name not in sys.modules

    def _normalize_object(self, value: Any) -> Any:
        """Return a substitute for `value` if its pickle would omit the user's code or vary between runs."""
        if isinstance(value, FunctionType) and not self._is_user_module(value.__globals__.get("__name__", "")):
            return value.__module__, value.__qualname__, value.__closure__  # it may wrap the user's function
        if isinstance(value, FunctionType):
            values = list(map(value.__globals__.get, cloudpickle._extract_code_globals(value.__code__)))
            return value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, vars(value), values
        if isinstance(value, CodeType):  # without its file name and line numbers
            self._names.update(value.co_names)
            modules = [sys.modules[name] for name in find_imported_modules(value, self._files)]
            return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, modules
        if isinstance(value, type) and self._is_user_module(value.__module__):
            return value.__bases__, [member for member in vars(value).items() if _is_input_member(*member)]
        if isinstance(value, set | frozenset):
            return sorted(value, key=_describe_object)
        if type(value) is LRU_CACHE_TYPE and self._is_user_module(value.__module__):
            return gc.get_referents(value)  # the function and its cached results
        if hasattr(type(value), "_reduce_states"):  # a Numba function
            return [value.__wrapped__]
        if any(base.__name__ == "cKDTree" for base in type(value).__mro__):  # SciPy pickles its nodes' addresses
            return value.data, value.boxsize
        if type(value).__name__ == "lazy_import":
            return [value.resolve()]
        if isinstance(value, CDLL):
            return hash_file(value._name or "")
        if isinstance(value, ModuleType | type):  # cloudpickle gives a random id to a class that it cannot import
            return repr(value) if isinstance(value, type) else value.__name__
        return None if VOLATILE_TYPE.match(f"{type(value).__module__}.") else value


def _is_input_member(name: str, value: object) -> bool:
    is_method = isinstance(value, FunctionType | classmethod | staticmethod) and not name.startswith("__annotate")
    return is_method or not name.startswith("__") or name == "__pydantic_fields__"


def _describe_object(value: Any) -> str:
    """Return text with no addresses, and none of the objects that `value` refers to, which may refer back to it."""
    if isinstance(value, tuple | frozenset):
        return str((list if isinstance(value, tuple) else sorted)(map(_describe_object, value)))
    attributes = [item for item in getattr(value, "__dict__", {}).values() if type(item) in ATOMIC_TYPES]
    return re.sub(r" at 0x\w+", "", repr(attributes or value))
