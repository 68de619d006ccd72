import subprocess
import sys

SCRIPT = """
import sys
from metaplan_compiler.utils.progress import create_progress_bar
list(create_progress_bar("counting", range(3)))
sys.exit("multiprocessing.synchronize" in sys.modules)
"""


def test_progress_bar_creates_no_semaphore():
    assert subprocess.run([sys.executable, "-c", SCRIPT]).returncode == 0
