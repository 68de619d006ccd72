import os
import subprocess
import sys

from support import POLICIES


def test_policy_loads_with_pure_python_unpacker():
    """Before msgpack 1.2, the pure-Python unpacker passes an iterator to `object_pairs_hook`."""
    code = """
import sys, msgpack, metaplan
unpack = msgpack.unpackb
msgpack.unpackb = lambda data, object_pairs_hook, **keywords: unpack(
    data, object_pairs_hook=lambda pairs: object_pairs_hook(iter(pairs)), **keywords
)
assert metaplan.load(sys.argv[1], 1).run(lambda name: 2.0).cost == 4
"""
    environment = os.environ | {"MSGPACK_PUREPYTHON": "1"}
    subprocess.run([sys.executable, "-c", code, POLICIES / "arcs4"], env=environment, check=True)
