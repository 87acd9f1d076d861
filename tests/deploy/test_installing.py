"""Each way to install qjs, in an environment of its own that borrows only the libraries from this one."""

import shutil
import site
import subprocess
import sys
import tarfile

import pytest

from tests.support.compose import ROOT
from tests.support.firm import running_firm
from tests.support.manual import readme_job

PIP = (sys.executable, "-m", "pip", "--quiet")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def wheel(folder):
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, ROOT)
    return next(folder.glob("*.whl"))


def git(folder):
    """What a commit of the working tree would hold, so a file that .gitignore hides is missing here too."""
    run("git", "init", "--quiet", "--bare", folder)
    identity = ("-c", "user.name=tests", "-c", "user.email=tests@example.com", "-c", "commit.gpgsign=false")
    for command in (("add", "--all"), ("commit", "--quiet", "--message", "All")):
        run("git", "--git-dir", folder, "--work-tree", ROOT, *identity, *command, cwd=ROOT)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git])
def test_an_installed_qjs_runs_the_readmes_job_outside_the_checkout(source, servers, tmp_path):
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    options = ("--no-deps", "--no-build-isolation", "--ignore-installed", "--no-compile")
    run(python, *PIP[1:], "install", *options, source(tmp_path / "source"), cwd="/")
    shutil.rmtree(tmp_path / "source")
    assert run(python, "-c", "import qjs_cli; print(qjs_cli.__file__)", cwd="/").startswith(str(packages))

    with running_firm(tmp_path, servers=servers, program=python.with_name("qjs")) as firm:
        firm.qjs("apply", "-", given=readme_job(tmp_path))
        firm.qjs("run", "backup", "--wait")
    with tarfile.open(next(tmp_path.glob("backup-*.tgz"))) as made:
        assert made.getnames() == ["hostname"]
