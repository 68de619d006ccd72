import os
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_kernel_runs_without_writable_cache_directory(tmp_path):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "double.py").write_text(
        "from metaplan_compiler.utils.arrays import compile_kernel\n@compile_kernel\ndef f(x): return 2 * x"
    )
    environment = {key: value for key, value in os.environ.items() if "CACHE" not in key}
    environment["HOME"] = str(tmp_path / "__pycache__")
    code = "import double; assert double.f(2) == 4"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
