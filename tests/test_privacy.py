"""Nothing that the product imports reports to its makers."""

import json
import os
import subprocess
import sys

import pytest

# Python's own connections are stopped before they are made, and recorded.
IMPORT_EVERYTHING = """
import importlib, json, pkgutil, sys

calls = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        calls.append(repr(arguments))
        raise OSError("no network")
sys.addaudithook(refuse)

import bfrffusion
for module in pkgutil.walk_packages(bfrffusion.__path__, "bfrffusion."):
    if module.name != "bfrffusion.__main__":
        importlib.import_module(module.name)

from huggingface_hub.constants import HF_HUB_DISABLE_TELEMETRY
print(json.dumps([calls, not HF_HUB_DISABLE_TELEMETRY]))
"""
# onnxruntime reports from native code, so this only looks at what it would find on import.
WATCH_ONNXRUNTIME = """
import os, sys
from pathlib import Path

def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(watch)

from bfrffusion.pfhq.fairface import FairFace
FairFace(Path(sys.argv[1]), "cpu")
"""


def output_of(script, *arguments):
    switches = ("TELEMETRY", "ANALYTICS", "DO_NOT_TRACK")
    environment = {k: v for k, v in os.environ.items() if not any(s in k for s in switches)}
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.slow
def test_importing_every_module_connects_nowhere_and_leaves_reporting_off():
    assert json.loads(output_of(IMPORT_EVERYTHING)) == [[], False]


def test_onnxruntime_is_told_not_to_report_before_it_is_imported(tmp_path):
    (file := tmp_path / "fairface.onnx").touch()
    assert output_of(WATCH_ONNXRUNTIME, file).strip() == b"1"


def test_a_python_without_onnxruntime_says_so_in_one_line(cli, faces, tmp_path, monkeypatch):
    (file := tmp_path / "fairface.onnx").touch()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr("bfrffusion.errors.sys", type("Python", (), {"version_info": (3, 15, 1)}))
    call = cli("pfhq", "classify", faces, "-o", tmp_path / "labels.csv", "--fairface", file)
    assert call.status == 1
    assert call.err.count("\n") == 1
    assert "no build for Python 3.15" in call.err
