import os
import subprocess
import sys

import pytest

from metaplan_compiler.parallel.fingerprint import compute_digests

SOURCE = """
import contextlib, dataclasses, functools, threading, time
import networkx, numpy, pandas
import helper, lazy
LOCK, SETTINGS, LIMITS, start = threading.Lock(), {"scale": 1.0, "shift": 0}, [1], time.time()
class Native:
    def __init__(self, radius): self.radius = radius
    def __reduce__(self): raise TypeError
GRAPH = networkx.Graph([(0, 1, {"weight": 2.0, "lock": LOCK})])
TABLE = pandas.DataFrame({"cost": [2.0] * 100 + [3.0] + [2.0] * 100})
UNSEEDED, NATIVE = numpy.random.default_rng(), Native(9)
@dataclasses.dataclass
class Shape:
    width: int = 4
    @property
    def size(self): return 1.0
@functools.lru_cache
def get_offset(depth=0): return 0.0 if depth == 0 else get_offset()
@contextlib.contextmanager
def open_scene(): yield 6
def get_unused(): return 7
def solve(index, power=1):
    values = LOCK, SETTINGS, LIMITS, GRAPH, TABLE, NATIVE, UNSEEDED, range(3).start
    return values, helper.scale(index), Shape().size, get_offset(), open_scene()
ROOT = functools.partial(solve, power=1)
"""
FILES = {
    "mine.py": SOURCE,
    "helper.py": "def scale(x):\n from lazy import ZERO\n return 1.0 * x\nUNUSED = 8",
    "lazy.py": "ZERO = 0.0",
}


def compute_digest(module):
    return compute_digests({"solve": module.ROOT})["solve"]


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        ("1.0 * x", "2.0 * x", True),
        ('"scale": 1.0', '"scale": 2.0', True),
        ('"scale": 1.0, "shift": 0', '"shift": 0, "scale": 1.0', True),
        ("[1], time", "[2], time", True),
        ('"weight": 2.0', '"weight": 3.0', True),
        ("[3.0]", "[4.0]", True),
        ("Native(9)", "Native(10)", True),
        ("self): return 1.0", "self): return 2.0", True),
        ("int = 4", "int = 5", True),
        ("return 0.0", "return 1.0", True),
        ("yield 6", "yield 7", True),
        ("ZERO = 0.0", "ZERO = 1.0", True),
        ("solve, power=1", "solve, power=2", True),
        ("import helper, lazy\n", "import helper, lazy\n# a comment\n", False),
        ("return 7", "return 8", False),
        ("UNUSED = 8", "UNUSED = 9", False),
    ],
)
def test_digest_changes_only_with_what_the_function_uses(old, new, is_changed, import_user_module):
    original = compute_digest(import_user_module(FILES))
    edited_files = {name: text.replace(old, new) for name, text in FILES.items()}
    assert edited_files != FILES
    assert (compute_digest(import_user_module(edited_files)) != original) == is_changed


def test_cached_results_are_part_of_the_digest(import_user_module, tmp_path):
    (path := tmp_path / "map.txt").write_text("1")
    module = import_user_module({"mine.py": "import functools\nROOT = functools.cache(lambda path: path.read_text())"})
    module.ROOT(path)
    original = compute_digest(module)
    path.write_text("2")
    module.ROOT.cache_clear()
    module.ROOT(path)
    assert compute_digest(module) != original


@pytest.mark.parametrize(
    "expression",
    ["getattr(helper, name)", "globals()[name]", "vars(helper)[name]", "importlib.import_module('helper').COST"],
)
def test_names_that_are_computed_are_followed(expression, import_user_module):
    source = f"import helper, importlib\nCOST = 1\ndef ROOT(name): return {expression}"
    module = import_user_module({"mine.py": source, "helper.py": "COST = 1"})
    original = compute_digest(module)
    module.COST = module.helper.COST = 2
    assert compute_digest(module) != original


DIGEST_SCRIPT = """
import abc, concurrent.futures, ctypes, dataclasses, enum, logging, re, sqlite3
import pydantic, scipy.spatial
from metaplan_compiler.parallel.fingerprint import compute_digests
class Color(enum.Enum): RED, GREEN, BLUE = "r", "g", "b"
@dataclasses.dataclass(eq=False)
class Node(abc.ABC):
    name: str
    neighbors: set = dataclasses.field(default_factory=set)
CHAIN = [Node(str(index)) for index in range(3000)]
for node, *neighbors in zip(CHAIN, CHAIN[1:], CHAIN[2:]):
    node.neighbors.update(neighbors)
HEAD, SETS = CHAIN[0], [set("abcdef"), set(Color), {frozenset(pair) for pair in zip("abcde", "fghij")}]
class Config(pydantic.BaseModel): radius: float = 1.0
TREE = scipy.spatial.KDTree([[index, index % 7] for index in range(200)])
RESOURCES = ctypes.CDLL(None), sqlite3.connect(""), concurrent.futures.ThreadPoolExecutor(), logging.getLogger("x")
print(compute_digests({"root": lambda name: (name in {"x", "y", "z"}, HEAD, SETS, TREE, RESOURCES, Config)}))
"""


def test_digests_are_equal_in_processes_with_other_hash_seeds(bytecode_cache):
    command = [sys.executable, "-c", DIGEST_SCRIPT]
    first, second = (subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second and b"root" in first
