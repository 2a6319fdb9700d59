"""Published programs and models give through tkd what they give on ONNX Runtime."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from tokenizers import Tokenizer

from commands import ENVIRONMENT, TOP
from fetch import MINILM, hub_file, model_path
from frigate import Bridge, Camera, expected_boxes
from private_daemon import Daemon
from programs import PAGE, camera_pictures, reader, speaker, start
from workloads import bert_feeds

TOLERANCE = 1e-3  # of a score, of a picture's side, and of audio's full scale
NOTES = (
    "Knead the dough, let it rise, and bake it in a hot oven.",
    "The last train to the coast leaves at midnight.",
    "Back up the database before upgrading the server. " * 5,
    "Tomatoes want full sun and plenty of water.",
)


def output(arguments, socket=None, models=0):
    with start(arguments, socket) as program:
        printed, log = program.communicate()
    assert program.returncode == 0, log.decode()
    assert log.count(b" nodes, in 1 part\n") == models, log.decode()
    return printed


@pytest.fixture(scope="module")
def socket():
    with Daemon() as daemon:
        yield daemon.socket


@pytest.fixture(scope="module")
def check_reading(socket, tmp_path_factory):
    arguments = reader(tmp_path_factory.mktemp("ocr"))
    boxes, texts, scores = zip(*json.loads(output(arguments)), strict=True)
    # PP-OCR's recogniser was trained mostly on Chinese, and drops some spaces.
    assert [text.replace(" ", "") for text in texts] == [line.replace(" ", "") for line in PAGE]

    def check():
        ours = list(zip(*json.loads(output(arguments, socket, models=3)), strict=True))
        assert ours[:2] == [boxes, texts]
        assert_allclose(ours[2], scores, rtol=0, atol=TOLERANCE)

    return check


@pytest.fixture(scope="module")
def check_speaking(socket):
    def audio(*where):
        return np.frombuffer(output(speaker(), *where), np.int16) / 32767

    expected = audio()
    assert expected.size > 2 * 22050 and expected.std() > 0.03
    return lambda: assert_allclose(audio(socket, 1), expected, rtol=0, atol=TOLERANCE)


def test_rapidocr_reads_a_page(check_reading):
    check_reading()


def test_piper_speaks_a_sentence(check_speaking):
    check_speaking()


def test_both_at_once(check_reading, check_speaking):
    with ThreadPoolExecutor() as threads:
        for program in [threads.submit(check_reading), threads.submit(check_speaking)]:
            program.result()


def test_frigate_gets_the_boxes_of_onnx_runtime(socket):
    model = model_path("yolo").read_bytes()
    with Bridge(socket) as bridge, Camera(bridge.endpoint, model) as camera:
        assert camera.ready, bridge.log()
        for picture in camera_pictures(5):
            expected = expected_boxes(model, picture)
            assert np.count_nonzero(expected[:, 1]) > 1
            assert_allclose(camera.detect(picture), expected, rtol=0, atol=TOLERANCE)


def test_sentence_search(socket, tmp_path):
    model, vocabulary = model_path("minilm"), hub_file(MINILM, "tokenizer.json")
    session, tokenizer = onnxruntime.InferenceSession(model), Tokenizer.from_file(vocabulary)

    def vector(text):
        ids = tokenizer.compile().encode(text, padding=None).ids
        mean = session.run(None, bert_feeds(np.array([ids])))[0][0].mean(0)
        return mean / np.linalg.norm(mean)

    question, notes = "How do I make bread?", tmp_path / "notes.txt"
    notes.write_text("\r\n\r\n".join(NOTES), encoding="utf-8-sig")
    example = [sys.executable, TOP / "client/examples/search.py", model, vocabulary]
    environment = ENVIRONMENT | {"TKD_SOCKET": socket}
    printed = subprocess.check_output([*example, notes, question], env=environment, text=True)
    scores, lines = zip(*(row.split(maxsplit=1) for row in printed.splitlines()), strict=True)

    expected = {note.strip(): vector(note) @ vector(question) for note in NOTES}
    assert lines[0] == NOTES[0]
    assert list(lines) == sorted(expected, key=expected.get, reverse=True)[:3]
    assert_allclose(np.float32(scores), [expected[line] for line in lines], atol=TOLERANCE)
