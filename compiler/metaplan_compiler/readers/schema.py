"""The base model and field types of all input, and the formatting of its errors.

A validator raises `ValueError` with a predicate of the key ("must be a list"), or `ProblemError` with a whole clause.
"""

import importlib
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from math import inf
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, PlainValidator, ValidationError, model_validator

from metaplan import MetaplanError
from metaplan.compiler_api import MAX_MAGNITUDE, format_suggestion, match_header, validate_number

from ..utils.errors import ProblemError

Model = TypeVar("Model", bound=BaseModel)
Item = TypeVar("Item")


@contextmanager
def locate_errors(location: object = "") -> Iterator[None]:
    """Raise a `MetaplanError` of the block as a `ProblemError` that begins with `location`, if any."""
    try:
        yield
    except MetaplanError as error:
        raise ProblemError(f"{location}: {error}" if location else str(error)) from None


class Schema(BaseModel, defer_build=True):
    """A table whose keys are matched as headers are. None counts as absent, and an unknown key is an error."""

    @classmethod
    @cache
    def get_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, values: object) -> dict[str, Any]:
        if not isinstance(values, Mapping):
            raise ValueError(f"must be a table of keys and values, not {values!r:.60}")
        keys, matched = cls.get_keys(), dict[str, Any]()
        for name, value in values.items():
            key = name if name in keys else match_header(name, keys)
            if key is None and cls.model_config.get("extra") != "ignore":
                hint = format_suggestion(name, keys) or f"; the keys are {', '.join(keys)}"
                raise ProblemError(f"unknown key {name!r:.60}{hint}")
            if key and value is not None and matched.setdefault(key, value) is not value:
                raise ProblemError(f"the key {key!r} is given twice, once as {name!r:.60}")
        return matched


def validate(model: type[Model], value: Any, location: str = "", directory: Path = Path()) -> Model:
    """Return `value` as a `model`, with any `Function` from `directory`. Raise `ProblemError` at `location`."""
    try:
        return model.model_validate(value, context=directory)
    except ValidationError as errors:
        error = errors.errors()[0]
    keys = [f"item {key + 1}" if isinstance(key, int) else f"{key!r:.60}" for key in error["loc"] if key != "[key]"]
    subject, cause = " of ".join(reversed(keys)), error.get("ctx", {}).get("error")
    if cause is None:
        predicate = re.sub(r"^\w+ should", "must", error["msg"]).partition(" after validation")[0]
        cause = "is missing" if error["type"] == "missing" else f"{predicate}, not {error['input']!r:.60}"
    parts = [subject, str(cause)] if isinstance(cause, ProblemError) else [f"{subject or 'it'} {str(cause).strip()}"]
    raise ProblemError(": ".join(filter(None, (location, *parts))))


def validate_variant(models: Mapping[str, Any], value: Any, location: str, directory: Path, function_kind: str) -> Any:
    """Validate `value` as the entry of `models` for its "kind". It may be only a kind, or only a function."""

    class Variant(Schema, extra="ignore"):
        kind: Annotated[str, one_of(models)]

    if not isinstance(value, Mapping):
        value = {"kind": function_kind, "function": value} if callable(value) else {"kind": value}
    kind = validate(Variant, value, location).kind
    return validate(models[kind], value, location, directory).model_copy(update={"kind": kind})


def in_range(
    low: float = -MAX_MAGNITUDE, high: float = MAX_MAGNITUDE, *, is_integer: bool = False, allow_nan: bool = False
) -> PlainValidator:
    """Return a validator of numbers from `low` to `high`, which rejects text, booleans and huge finite values."""

    def parse_number(value: object) -> float:
        number = validate_number(value, "", low, high, allow_nan)
        if MAX_MAGNITUDE < abs(number) < inf:
            raise ValueError(f"is {number:g}, but its magnitude must be at most {MAX_MAGNITUDE:g}")
        if is_integer and not number.is_integer():
            raise ValueError(f"must be an integer, not {value!r}")
        return int(number) if is_integer else number

    return PlainValidator(parse_number)


def one_of(options: Collection[str]) -> PlainValidator:
    """Return a validator that gives the entry of `options` which a value names, as a header would."""

    def parse_option(value: object) -> str:
        if (option := match_header(value, options)) is None:
            hint = format_suggestion(value, options) or f"; use {', '.join(options)}"
            raise ValueError(f"is {value!r:.60}, which is unknown{hint}")
        return option

    return PlainValidator(parse_option)


def parse_name(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | Integral) or not (name := str(value)).strip():
        raise ValueError(f"must be a name, not {value!r:.60}")
    if not name.isascii() and name.encode(errors="replace").decode() != name:
        raise ValueError(f"must be valid Unicode, but {name!a:.60} has a lone surrogate")
    return name


def parse_collection(value: object) -> tuple[Any, ...]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Collection) or not getattr(value, "ndim", 1):
        raise ValueError(f"must be a list, not {value!r:.60}")
    return tuple(sorted(value, key=str) if isinstance(value, set | frozenset) else value)


def _check_unique(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        raise ValueError(f"contains a name twice: {list(names)!r:.80}")
    return names


def import_function(reference: str, directory: Path) -> Callable[..., Any]:
    """Import the function `reference`, of the form `module:function`, searching `directory` first."""
    module, _, name = reference.replace(".py:", ":").partition(":")
    if not all(part.isidentifier() for part in (name, *module.split("."))):
        raise ProblemError(f"{reference!r:.80} is not of the form module:function")
    if (search_path := str(directory.resolve())) not in sys.path:
        sys.path.insert(0, search_path)
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise ProblemError(f"cannot import {reference}: {error}") from None
    if not callable(function):
        raise ProblemError(f"{reference} is not a function")
    return function


Items = Annotated[tuple[Item, ...], BeforeValidator(parse_collection)]  # any collection but text or a dict
Name = Annotated[str, PlainValidator(parse_name)]
Names = Annotated[Items[Name], AfterValidator(_check_unique)]
Number = Annotated[float, in_range()]
NonNegative = Annotated[float, in_range(0)]
ExtendedNumber = Annotated[float, in_range(-inf, inf)]
Scale = Annotated[float, in_range(1e-50, 1e50)]
Seed = Annotated[int, in_range(0, 2**53, is_integer=True)]
Function = Annotated[
    Callable[..., Any],
    PlainValidator(lambda value, info: value if callable(value) else import_function(str(value), info.context)),
]


class RunOptions(Schema):
    """The arguments of a function that runs tasks in parallel."""

    workers: Annotated[int, in_range(1, 1e8, is_integer=True)] | None = None
    timeout: Annotated[float, in_range(1e-3, inf)] | None = None
