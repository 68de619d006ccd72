"""Install metaplan into fresh environments outside the checkout, and compile and run a policy and a planner in each.

The arguments select among the checks: `wheel`, on this Python, which built it; `archive`, on that of .python-version;
`git`, on the compiler's minimum Python, with the lowest versions allowed; and `runtime`, on its own minimum Python.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]
MIN_COMPILER_PYTHON, MIN_RUNTIME_PYTHON = "3.12", "3.10"


def run_command(*arguments, expected_status=0, **environment):
    """Return the command's standard error. Exit unless its exit status is `expected_status`."""
    arguments = list(map(str, arguments))
    result = subprocess.run(arguments, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode != expected_status:
        sys.exit(f"{' '.join(arguments)} exited with {result.returncode}:\n{result.stderr}")
    return result.stderr


def run_without_warnings(*arguments, **environment):
    if stderr := run_command(*arguments, **environment):
        sys.exit(f"{arguments[0]} wrote to standard error:\n{stderr}")


@contextmanager
def create_environment(version):
    """Enter a temporary directory with a virtual environment, and yield its `bin`. uv downloads a missing Python."""
    print("Checking the install on Python", version, flush=True)
    pyenv_directories = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob(f"versions/{version}*/bin")
    search_path = os.pathsep.join([*map(str, pyenv_directories), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        shutil.copytree(ROOT / "policies", "policies")
        run_command(*UV, "venv", "--python", version, "venv", PATH=search_path)
        yield Path(directory, "venv", "bin")


def install_packages(bin_directory, *arguments):
    run_command(*UV, "pip", "install", "--python", bin_directory / "python", *arguments)


def find_block(page, language, text=""):
    """Return the first block of code in `page` that is in `language` and has `text`."""
    blocks = re.findall(rf"^```{language}\b.*?\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.S | re.M)
    return next(block for block in blocks if text in block)


def check_runtime(bin_directory, source):
    install_packages(bin_directory, f"metaplan @ {source}")
    python = bin_directory / "python"
    example = find_block("README.md", "python", 'load("policies/roadmap"')
    run_without_warnings(python, "-c", example)
    run_without_warnings(python, "-c", example, MSGPACK_PUREPYTHON="1")
    run_without_warnings(bin_directory / "inspect-policy", "policies/roadmap")
    run_command(python, "-c", "from metaplan.kernels.arrays import COMPILED; assert COMPILED")
    header_directory = subprocess.check_output([python, "-m", "metaplan.cpp"], text=True).strip()
    assert all(Path(header_directory, name).exists() for name in ("metaplan.hpp", "metaplanConfig.cmake"))


def check_compiler(bin_directory, source):
    install_packages(bin_directory, f"metaplan[compiler] @ {source}")
    problem, options = "policies/roadmap/problem.toml", ("--worlds", "policies/roadmap/test.npz")
    run_without_warnings(bin_directory / "compile-policy", problem, "--epsilon", 0.01, "-o", "build")
    run_without_warnings(bin_directory / "evaluate-policy", "build", problem, *options, "--report", "report.html")
    Path("arm.urdf").write_text(find_block("docs/motion.md", "xml"), encoding="utf-8")
    run_command(bin_directory / "python", "-c", find_block("docs/motion.md", "python", 'compile_planner("arm.urdf"'))


def check_compiler_is_rejected(bin_directory, source):
    install_packages(bin_directory, f"metaplan[compiler] @ {source}")
    arguments = "policies/arcs4/problem.toml", "--epsilon", 1, "-o", "build"
    (line,) = run_command(bin_directory / "compile-policy", *arguments, expected_status=2).splitlines()
    assert f"requires Python {MIN_COMPILER_PYTHON}" in line, line


def create_git_url(archive_path):
    """Return the URL of a new repository with the source archive's files, which may not be committed yet."""
    with tarfile.open(archive_path) as archive:
        archive.extractall("repository", filter="data")
    (directory,) = Path("repository").resolve().iterdir()
    author = ["-c", "user.name=metaplan", "-c", "user.email=metaplan@localhost"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Source"]):
        run_command("git", "-C", directory, *command)
    return f"git+{directory.as_uri()}"


def check_source(bin_directory, source):
    check_runtime(bin_directory, source)
    check_compiler(bin_directory, source)


def check_wheel(archive_path):
    with create_environment("{}.{}".format(*sys.version_info)) as bin_directory:
        check_source(bin_directory, next(ROOT.glob("dist/*.whl")).as_uri())


def check_archive(archive_path):
    with create_environment((ROOT / ".python-version").read_text().strip()) as bin_directory:
        check_source(bin_directory, archive_path.as_uri())


def check_git(archive_path):
    with create_environment(MIN_COMPILER_PYTHON) as bin_directory:
        lowest_versions = "--resolution=lowest-direct", "--only-binary=:all:"
        install_packages(bin_directory, *lowest_versions, "-r", ROOT / "pyproject.toml", "--extra", "compiler")
        check_source(bin_directory, create_git_url(archive_path))


def check_min_runtime(archive_path):
    with create_environment(MIN_RUNTIME_PYTHON) as bin_directory:
        check_runtime(bin_directory, archive_path.as_uri())
        check_compiler_is_rejected(bin_directory, archive_path.as_uri())


CHECKS = {"wheel": check_wheel, "archive": check_archive, "git": check_git, "runtime": check_min_runtime}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(CHECKS):
        sys.exit(f"unknown check {min(unknown)!r}; the checks are {', '.join(CHECKS)}")
    with ProcessPoolExecutor(2) as pool:  # not threads, as each check has its own working directory
        archive = next(ROOT.glob("dist/*.tar.gz"))
        for future in [pool.submit(CHECKS[name], archive) for name in sys.argv[1:] or CHECKS]:
            future.result()
