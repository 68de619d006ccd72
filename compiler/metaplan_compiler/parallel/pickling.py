"""Pickles a function with the current code and values of the user's modules that it uses."""

import dis
import io
import marshal
import os
import random
import sys
import sysconfig
import threading
from functools import cache, lru_cache, partial
from importlib import util
from operator import attrgetter, itemgetter
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from cloudpickle import cloudpickle

METAPLAN_PATHS = [*sys.modules["metaplan"].__path__, *sys.modules["metaplan_compiler"].__path__]
OTHER_DIRECTORIES = [Path(path).resolve() for path in (sysconfig.get_path("stdlib"), "/proc", "/sys", *METAPLAN_PATHS)]
IMPORT_ATTRIBUTES = ("__builtins__", "__loader__", "__path__", "__spec__")
LRU_CACHE_TYPE: Any = type(cache(int))
LOCK_NAME_BY_TYPE = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}
get_global_generator = attrgetter("random.__self__")
MODULE_BY_GENERATOR_ID = {id(get_global_generator(module)): module for module in (random, np.random)}


@cache
def is_user_directory(directory: str) -> bool:
    """Return whether `directory` exists, and is not part of the system, Python, metaplan or an installed library."""
    is_installed = {"site-packages", "dist-packages"} & {*(path := Path(directory).resolve()).parts}
    return os.path.isdir(directory) and not is_installed and not any(map(path.is_relative_to, OTHER_DIRECTORIES))


def find_user_modules() -> dict[str, str]:
    """Return the file of each loaded user module except `__main__`, by name. A namespace package's does not exist."""
    files = {}
    for name in sys.modules.keys() - sys.stdlib_module_names - {"__main__"}:
        scope = getattr(sys.modules[name], "__dict__", {})
        file = scope.get("__file__") or next((f"{path}/__init__.py" for path in scope.get("__path__", ())), "")
        if scope.get("__name__") == name and is_user_directory(os.path.dirname(file)):
            files[name] = file
    return files


def find_imported_modules(code: CodeType, files: dict[str, str]) -> list[str]:
    """Return the modules of `files` that an import in `code` may reach: its own package, and those that it names."""
    nested = [name for item in code.co_consts if type(item) is CodeType for name in find_imported_modules(item, files)]
    if dis.opmap["IMPORT_NAME"] not in code.co_code[::2] and not {"import_module", "globals"} & {*code.co_names}:
        return nested
    names = [name for name in files if name in code.co_names + code.co_consts or files[name] == code.co_filename]
    packages = {name.partition(".")[0] for name in names}
    return nested + sorted(name for name in files if name.partition(".")[0] in packages)


def pickle_function(function: object) -> bytes:
    """Return the pickle of a list that ends with `function`. Loading it replaces the user's modules and the paths."""
    pickler = _Pickler(buffer := io.BytesIO())
    pickler.files = {name: file for name, file in find_user_modules().items() if file.endswith(".py")}
    for name, file in pickler.files.items():  # cloudpickle would give a module and its functions separate globals
        pickler.globals_ref[id(vars(sys.modules[name]))] = _Call(vars, _Call(_create_module, name, file))
    pickler.dump([_Call(_restore_paths, os.getcwd(), sys.path), function])
    return buffer.getvalue()


class _Call(partial[Any]):
    def __reduce__(self) -> tuple[Any, ...]:  # unpickles as the call's result
        return self.func, self.args


def _restore_paths(working_directory: str, module_paths: list[str]) -> None:
    sys.path += module_paths
    if os.path.isdir(working_directory):
        os.chdir(working_directory)


@cache
def _create_module(name: str, file: str) -> ModuleType:
    sys.modules[name] = util.module_from_spec(util.spec_from_file_location(name, file))  # type: ignore[arg-type]
    return sys.modules[name]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    files: dict[str, str]  # of the modules to pickle by value; `register_pickle_by_value` would include extensions

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and value.__module__ in self.files:
            return self._dynamic_function_reduce(value)
        if isinstance(value, type) and value.__module__ in self.files:
            return cloudpickle._dynamic_class_reduce(value)
        if isinstance(value, ModuleType) and value.__name__ in self.files:
            state = {name: item for name, item in vars(value).items() if name not in IMPORT_ATTRIBUTES}
            return _create_module, (value.__name__, self.files[value.__name__]), state
        if isinstance(value, CodeType):
            modules = [sys.modules[name] for name in find_imported_modules(value, self.files)]
            return itemgetter(0), ([_Call(marshal.loads, marshal.dumps(value)), *modules],)
        if type(value) is LRU_CACHE_TYPE and value.__module__ in (*self.files, "__main__"):
            return _Call(partial(lru_cache, **value.cache_parameters())), (value.__wrapped__,)
        if hasattr(type(value), "_reduce_states"):  # a Numba function, which would use Numba's copy of cloudpickle
            return partial(type(value)._rebuild, **value._reduce_states()), ()
        if id(value) in MODULE_BY_GENERATOR_ID:  # `from random import uniform` must use the one that each task seeds
            return get_global_generator, (MODULE_BY_GENERATOR_ID[id(value)],)
        if type(value).__name__ == "lazy_import":
            return itemgetter(0), ([value.resolve()],)
        if type(value) in LOCK_NAME_BY_TYPE:
            return _Call(getattr, threading, LOCK_NAME_BY_TYPE[type(value)]), ()
        return super().reducer_override(value)
