"""Run the benchmarks, and print each ratio. See docs/benchmarks.md.

python -m tests.benchmarks FOLDER [CASE ...]

FOLDER keeps the generated inputs, about 6 GB. GMIA_TEST_DATA names the real corpora.
"""

import compileall
import os
import subprocess
import sys
from pathlib import Path

from tests.benchmarks import gallery
from tests.benchmarks.commands import commands
from tests.benchmarks.neural_speech import neural_speech
from tests.benchmarks.photos import large_photos, photos
from tests.benchmarks.pipeline import CASES

CASES |= {"commands": commands, "neural": neural_speech}
CASES |= gallery.CASES | {"photos": photos, "large-photos": large_photos}
# A process of its own, since it times BLAS, which reads the environment as it loads.
CASES["solvers"] = lambda _: subprocess.check_call([sys.executable, "-m", f"{__package__}.solvers"])

if len(sys.argv) < 2 or not {*sys.argv[2:]} <= {*CASES}:
    sys.exit(f"{__doc__}\nCases: {', '.join(CASES)}")
for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
    os.environ.pop(name, None)
compileall.compile_dir(Path(__file__).parents[2] / "gmia_dist", quiet=1)
for case in sys.argv[2:] or CASES:
    CASES[case](Path(sys.argv[1]).resolve())
