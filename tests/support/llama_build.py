"""llama.cpp, built once from llama-cpp-python's source package and kept outside the clone.

    python -m tests.support.llama_build    prints the path of the wheel

It uses the standard library alone, so that it can run while the packages install.
"""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_PINNED = re.search(r"llama-cpp-python==\S+", (_ROOT / "constraints.txt").read_text(encoding="utf-8"))[0]
_CPU_INFO = Path("/proc/cpuinfo")
# The build uses every instruction of this processor, so another must not find it.
_CPU = re.findall(r"(?m)^(?:flags|Features).*", _CPU_INFO.read_text())[:1] if _CPU_INFO.exists() else []
_KEY = hashlib.sha256(repr((platform.machine(), _CPU)).encode()).hexdigest()[:8]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "turnrail"
CACHE /= f"{_PINNED.replace('==', '-')}-{_KEY}"

_PACKAGE, _BUILD = CACHE / "package", CACHE / "build"
SOURCE = _PACKAGE / "vendor" / "llama.cpp"


def wheel():
    if not list(CACHE.glob("*.whl")):
        _unpack()
        # The binding builds the library of llama.cpp's tools, in half of the time, and never loads it.
        lean = CACHE / "lean.cmake"
        lean.write_text("set(LLAMA_BUILD_COMMON OFF)\n")
        defines = [f"CMAKE_PROJECT_INCLUDE={lean}", "LLAVA_BUILD=OFF", "LLAMA_OPENSSL=OFF"]
        settings = [f"-Cbuild-dir={_BUILD}", *(f"-Ccmake.define.{define}" for define in defines)]
        _pip("wheel", "--no-deps", "--wheel-dir", CACHE, *settings, _PACKAGE)
    return next(CACHE.glob("*.whl"))


def server():
    """`llama-server`, linked with the very library that is in the wheel."""
    program = _BUILD / "bin" / "llama-server"
    if not program.exists():
        wheel()
        defines = ["BUILD_TOOLS=ON", "BUILD_SERVER=ON", "BUILD_UI=OFF", "USE_PREBUILT_UI=OFF"]
        _run("cmake", "-UCMAKE_PROJECT_INCLUDE", *(f"-DLLAMA_{define}" for define in defines), _BUILD)
        _run("cmake", "--build", _BUILD, "--target", "llama-server")
    return program


def _unpack():
    if _PACKAGE.exists():
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        _pip("download", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", scratch, _PINNED)
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            archive.extractall(Path(scratch) / "unpacked", filter="data")
        shutil.move(next((Path(scratch) / "unpacked").iterdir()), _PACKAGE)


def _pip(*arguments):
    _run(sys.executable, "-m", "pip", "--quiet", *arguments)


def _run(*command):
    # Left to itself ninja starts more compilers than there are cores.
    environment = {"CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count())} | os.environ
    subprocess.run(list(map(str, command)), stdout=sys.stderr, env=environment, check=True)


if __name__ == "__main__":
    print(wheel())
