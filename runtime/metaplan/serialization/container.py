"""The container that every artifact shares: version, checksum and compression."""

import os
import zlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from ..errors import ArtifactError
from .fields import Fields
from .migrations import FORMAT_VERSION, migrate_artifact, require_known_version
from .permissions import FileAccess

FilePath = str | os.PathLike[str]
T = TypeVar("T")

MAX_BYTES = 256 << 20  # of a file, and of its body once inflated
MAX_OBJECTS = 8_000_000  # list items and map entries in a body; arrays of numbers count as one
MAX_LIST_LENGTH = 1_000_000
MAX_MAP_LENGTH = 1000

ONNX_KEY = "metaplan.artifact"


class Artifact(NamedTuple):
    """A decoded artifact: its migrated `body`, its encoded `data`, and the checksum by which logs identify it."""

    body: Fields
    data: bytes
    identity: str
    file_access: FileAccess | None


def compute_identity(packed_body: bytes) -> str:
    """Return the checksum of an uncompressed body."""
    return f"{zlib.crc32(packed_body):08x}"


def pack(value: object) -> bytes:
    """Return `value` as msgpack."""
    import msgpack  # imported lazily, as it doubles the import time of the package

    return bytes(msgpack.packb(value))


def pack_body(body: Mapping[str, object]) -> bytes:
    """Return `body` as msgpack, with the format version, so that the checksum covers that too."""
    return pack({**body, "version": FORMAT_VERSION})


def encode_artifact(body: Mapping[str, object]) -> bytes:
    """Return the contents of a `.msgpack` file with `body`, in the current format version."""
    return _add_header(zlib.compress(pack_body(body)), FORMAT_VERSION)


def _add_header(deflated: bytes, version: int) -> bytes:
    header = {"format": "metaplan", "version": version, "checksum": zlib.crc32(deflated), "body": deflated}
    return pack(header)


def decode_artifact(data: bytes, file_access: FileAccess | None = None) -> Artifact:
    """Invert `encode_artifact`, and migrate the body. Raises `ArtifactError` if `data` is invalid."""
    import msgpack

    try:
        header = _unpack(data)
        if not isinstance(header, dict) or header.get("format") != "metaplan":
            raise ArtifactError("it is not a metaplan artifact")
        version = Fields(header).get_value("version", int)
        require_known_version(version)
        deflated = Fields(header).get_value("body", bytes)
        # Comparing bytes also catches damage that decodes to equal values, such as a changed integer width.
        if _add_header(deflated, version) != data:
            raise ArtifactError("its checksum is wrong: the file is damaged")
        inflater = zlib.decompressobj()
        body = inflater.decompress(deflated, MAX_BYTES)
        if not inflater.eof:
            raise ArtifactError(f"its body is truncated, or is over the limit of {MAX_BYTES >> 20} MB")
        return Artifact(migrate_artifact(Fields(_unpack(body)), version), data, compute_identity(body), file_access)
    except (ValueError, zlib.error, msgpack.UnpackException):
        raise ArtifactError("it is not a metaplan artifact, or is truncated or damaged") from None


def _unpack(data: bytes) -> object:
    """Decode msgpack, rejecting duplicate keys and more than `MAX_OBJECTS` objects."""
    import msgpack

    object_count = 0

    def count_items(items: list[T]) -> list[T]:
        nonlocal object_count
        object_count += len(items) + 1
        if object_count > MAX_OBJECTS:
            raise ArtifactError(f"it holds over {MAX_OBJECTS:,} objects, the limit")
        return items

    def build_map(pairs: Iterable[tuple[object, object]]) -> dict[object, object]:
        entries = count_items(list(pairs))  # the pure-Python unpacker gives an iterator
        result = dict(entries)
        if len(result) != len(entries):
            raise ArtifactError("a map has a duplicate key")
        return result

    limits = {"max_array_len": min(len(data), MAX_LIST_LENGTH), "max_map_len": MAX_MAP_LENGTH}
    return msgpack.unpackb(data, list_hook=count_items, object_pairs_hook=build_map, **limits)


def read_artifact(path: str) -> Artifact:
    """Decode a `.msgpack` file, or the artifact that a `.onnx` file carries."""
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size > MAX_BYTES:
                raise ArtifactError(f"it is over the limit of {MAX_BYTES >> 20} MB")
            data = file.read(MAX_BYTES)
    except OSError as error:
        raise ArtifactError(str(error.strerror)) from None
    data = _extract_from_onnx(data) if path.lower().endswith(".onnx") else data
    return decode_artifact(data, FileAccess.from_status(status))


def seal_onnx(model: bytes) -> bytes:
    """Append a checksum of the whole model, as one more metadata entry (protobuf messages concatenate)."""
    import onnx

    entry = onnx.StringStringEntryProto(key="metaplan.checksum", value=f"{zlib.crc32(model):08x}")
    return model + bytes(onnx.ModelProto(metadata_props=[entry]).SerializeToString())


def _extract_from_onnx(data: bytes) -> bytes:
    from base64 import b64decode

    try:
        import onnx
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
    except ImportError:
        raise ArtifactError('reading .onnx needs the "onnx" extra: pip install ".[onnx]"') from None
    if seal_onnx(data[: -len(seal_onnx(b""))]) != data:
        raise ArtifactError("its checksum is wrong: the file is damaged, edited, or not from metaplan")
    try:
        metadata = {entry.key: entry.value for entry in onnx.load_from_string(data).metadata_props}
        return b64decode(metadata[ONNX_KEY], validate=True)
    except (DecodeError, KeyError, ValueError):
        raise ArtifactError(f"its metadata has no readable {ONNX_KEY}") from None
