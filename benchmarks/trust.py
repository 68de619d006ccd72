"""A million episodes against the three guarantees, and coverage-guided fuzzing of every reader."""

import random
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
from common import BUILD, ROOT, check_target, main

sys.path.insert(0, str(ROOT / "tests"))
from changing import check_changing, generate_case
from support import check_guarantees, generate_policies

FUZZ_SECONDS = 600


def measure_soak():
    checks = [partial(check_guarantees, *generate_policies(seed)) for seed in range(1000, 1080)]
    checks += [partial(check_changing, generate_case(seed)) for seed in range(1000, 1040)]

    def run_batch(seed):
        rng = random.Random(seed)
        return Counter(rng.choice(checks)(rng).reason for _ in range(10_000))

    reasons, rss_megabytes = Counter(), []
    with ThreadPoolExecutor(4) as pool:
        for counts in pool.map(run_batch, range(100)):
            reasons += counts
            rss_megabytes.append(psutil.Process().memory_info().rss / 1e6)
    check_target("a million episodes violate no guarantee", dict(reasons), reasons.total() == 1_000_000)
    growth = rss_megabytes[-1] - rss_megabytes[10]
    check_target("memory growth after the first tenth of the episodes under 5 MB", growth, growth < 5)


def measure_fuzz():
    """Requires atheris, which the "bench" extra installs on x86-64 Linux."""
    for reader in ("artifact", "problem", "log"):
        command = [
            sys.executable,
            ROOT / "tests" / "fuzzing.py",
            reader,
            BUILD / f"fuzz-{reader}",
            f"-max_total_time={FUZZ_SECONDS}",
        ]
        result = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
        check_target(
            f"the {reader} reader raises only MetaplanError, and never hangs",
            result.stderr.splitlines()[-1],
            not result.returncode,
        )


if __name__ == "__main__":
    main(measure_soak, optional=(measure_fuzz,))
