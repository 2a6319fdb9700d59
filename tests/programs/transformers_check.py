"""Programs on Hugging Face's libraries give through the provider what they give without it.

They need PyTorch, so only `make test-transformers` collects this file.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from numpy.testing import assert_allclose

from commands import ENVIRONMENT
from fetch import CACHE, GPT2, REVISIONS, export_python
from private_daemon import DEFAULT_BUILD, Daemon
from programs import SENTENCE, speaker, start
from tkclient import Client
from tkclient.provider import LIBRARY

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def python():
    if chosen := os.environ.get("TKD_TEST_PYTHON"):
        return chosen
    python, requirements = export_python(), HERE / "transformers-requirements.txt"
    subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements], check=True)
    return python


def call(python, *arguments, socket=None):
    launcher = ["-m", "tkclient", "run"] if socket else []
    settings = {"TKD_SOCKET": socket or "", "TKD_PROVIDER": str(DEFAULT_BUILD / LIBRARY)}
    command = [python, *launcher, HERE / "use_transformers.py", *arguments]
    done = subprocess.run(command, env=ENVIRONMENT | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    if socket:
        assert " nodes, in 1 part\n" in done.stderr and "keeps" not in done.stderr, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def both_ways(python, *arguments, requests):
    with Daemon() as daemon, Client(daemon.socket) as client:
        ours = call(python, *arguments, socket=daemon.socket)
        assert client.stats()["requests"] >= requests and not client.stats()["errors"]
    return ours, call(python, *arguments)


def snapshot(repository, weights):
    files = ["*.json", "*.txt", weights]
    return snapshot_download(repository, revision=REVISIONS.get(repository), allow_patterns=files)


def exported(python, repository, task):
    if not (folder := CACHE / f"optimum-{Path(repository).name}").exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as draft:
            call(python, "export", snapshot(repository, "model.safetensors"), task, f"{draft}/new")
            Path(draft, "new").rename(folder)
    return folder


def test_sentence_transformers(python):
    model = snapshot("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    assert_allclose(*both_ways(python, "embed", model, requests=1), atol=1e-4)


def test_optimum_generates_with_io_binding(python):
    model = exported(python, GPT2, "text-generation-with-past")
    ours, theirs = both_ways(python, "generate", model, requests=8)
    assert ours == theirs and len(ours[0]) == 13


def test_whisper_hears_what_piper_says(python, tmp_path):
    with start(speaker()) as piper:
        speech = np.frombuffer(piper.communicate()[0], np.int16) / 32767
    times = np.arange(0, speech.size, 22050 / 16000)
    np.save(tmp_path / "speech.npy", np.interp(times, np.arange(speech.size), speech))
    model = exported(python, "openai/whisper-tiny", "automatic-speech-recognition-with-past")
    ours, theirs = both_ways(python, "transcribe", model, tmp_path / "speech.npy", requests=10)
    assert ours == theirs == SENTENCE
