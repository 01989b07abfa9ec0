"""The package as a user installs it. The heavy dependencies are borrowed from this environment."""

import ast
import json
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from tests.support import folders
from tests.support.command import pasted, serving

ROOT = Path(__file__).parents[2]
INSPECTOR = ROOT / "turnrail" / "server" / "inspector"


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    """A repository of the working tree, less what git ignores."""
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "clone" / name)
    git = (
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    )
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *step, cwd=tmp_path / "clone")
    return tmp_path / "clone"


def wheel(clone):
    """Built from the source archive, so that this is tested too."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", clone.parent / "dist", clone)
    return next((clone.parent / "dist").glob("*.whl"))


def git_url(clone):
    return f"git+{clone.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_once_installed_it_gives_a_valid_call_and_serves_the_page(source, clone, tmp_path):
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    python, site = home / "bin" / "python", next(home.glob("lib/*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--ignore-installed")
    run(python, "-m", "pip", "install", *offline, source(clone), cwd=home)
    shutil.rmtree(clone)

    package = Path(run(python, "-c", "import turnrail; print(turnrail.__path__[0])", cwd=home).strip())
    assert package.parent.samefile(site)
    assert (package / "py.typed").exists()
    assert [path.name for path in site.iterdir() if path.is_dir() and not path.suffix] == ["turnrail"]

    options = ("--model", folders.SMOL_135M, "--cache-bytes", "500MB", "--max-preamble-tokens", "8")
    with serving(*options, command=[home / "bin" / "turnrail"], cwd=home) as server, server.client() as http:
        greedy = server.ready().replace('"tool_choice"', '"temperature": 0, "tool_choice"')
        (choice,) = json.loads(pasted(greedy))["choices"]
        page = {path: http.get(f"/inspector/{path.name}").content for path in INSPECTOR.iterdir()}
    call = choice["message"]["tool_calls"][0]["function"]
    assert (choice["finish_reason"], call["name"]) == ("tool_calls", "get_weather")
    assert isinstance(json.loads(call["arguments"])["city"], str)
    assert page == {path: path.read_bytes() for path in page}
    assert server.wait() == 0


def test_every_import_is_a_declared_dependency():
    """Borrowing this environment would hide one that is not."""

    def plain(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = set(map(plain, [*project["dependencies"], *project["optional-dependencies"]["gguf"]]))
    providers = {"llama_cpp": ["llama-cpp-python"], **packages_distributions()}
    imported = set()
    for path in (ROOT / "turnrail").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    outside = imported - sys.stdlib_module_names - {"turnrail", "pydantic_core"}  # pydantic pins its core.
    assert {name for name in outside if not declared & set(map(plain, providers[name]))} == set()
