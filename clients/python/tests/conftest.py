"""Every test uses one real node: that in LOCKD_ADDR if a Go test has started it, or else one of LOCKD_BINARY."""

import os
import re
import subprocess
import uuid

import pytest
from rig import eventually

import lockd


@pytest.fixture(scope="session", autouse=True)
def node(tmp_path_factory):
    if "LOCKD_TEST_DATABASES" in os.environ:
        yield
        return
    directory = tmp_path_factory.mktemp("node")
    binary = os.environ.get("LOCKD_BINARY", "lockd")
    for name in [name for name in os.environ if name.startswith("LOCKD_")]:
        del os.environ[name]
    with (directory / "log").open("w") as log:
        flags = ["--data-dir", directory / "data", "--http", "127.0.0.1:0", "--cluster", "127.0.0.1:0"]
        process = subprocess.Popen([binary, "serve", *flags], stderr=log)
    try:
        os.environ["LOCKD_ADDR"] = eventually(lambda: re.search(r"url=(\S+)\s", (directory / "log").read_text()))[1]
        yield
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def c():
    with lockd.Client() as client:
        yield client


@pytest.fixture
def a():
    return f"a/{uuid.uuid4()}"


@pytest.fixture
def b():
    return f"b/{uuid.uuid4()}"
