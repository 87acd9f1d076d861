import sys

import pytest

from qjs_contracts.refusal import Refused
from qjs_infra.embedded.packages import install_servers, server_prefix


@pytest.fixture
def installer(tmp_path, monkeypatch):
    monkeypatch.setenv("QJS_CACHE", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(script := tmp_path / "installer"))
    script.touch(mode=0o700)
    return script


def test_an_installer_that_dies_after_its_work_has_installed(installer):
    installer.write_text(f"#!/bin/sh\nmkdir {server_prefix()}; touch {server_prefix()}/.complete; kill -KILL $$\n")
    assert install_servers() == server_prefix()


def test_one_that_dies_before_has_not(installer):
    installer.write_text(f"#!/bin/sh\nmkdir {server_prefix()}; kill -KILL $$\n")
    with pytest.raises(Refused, match="could not be installed"):
        install_servers()
