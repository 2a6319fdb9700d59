"""`tkclient run` with the provider, on programs that name only the CPU's."""

import os
import pty
import subprocess
import time

import numpy as np
import pytest

from commands import TKCLIENT
from private_daemon import Daemon
from small_models import ENDLESS, model
from test_run import CPU, PRELUDE, TKD, Workshop
from tkclient import Client

ADAPTED = "g (float[1] x, float[1] w) => (float[1] y) { y = Mul(x, w) }"
NOISE = "g (float[N] x) => (float[N] y) { r = RandomNormalLike(x) y = Add(x, r) }"
CONVOLUTION = "g (float[1,16,8,8] x) => (float[1,16,8,8] y) { c = Conv(x, w) y = Relu(c) }"


def workshop(folder, socket):
    shop = Workshop(folder, socket)
    shop.environment |= {"TKD_PROVIDER": os.environ["TKD_PROVIDER"], "TKD_MIN_ELEMENTS": "0"}
    return shop


@pytest.fixture
def shop(tmp_path, daemon):
    return workshop(tmp_path, daemon.socket)


def test_a_real_session_is_served_and_described(shop, client):
    before = client.stats()["requests"]
    program = """
        options = onnxruntime.SessionOptions()
        session = start("strings.onnx", options)
        session.set_providers(["CPUExecutionProvider"])
        print(check(session), check(start("negate.onnx", options)), bool(session._sess))
    """
    assert shop.output(program) == [f"{TKD} {TKD} True"]
    assert client.stats()["requests"] == before + 2
    assert "offloaded negate.onnx: 2 of 2 nodes, in 1 part\n" in shop.log
    assert "2 of 4 nodes, in 1 part; ONNX Runtime keeps Cast, RegexFullMatch" in shop.log
    assert all(line.startswith("tkclient: ") for line in shop.log.splitlines()), shop.log


def test_a_model_too_small_is_said_to_stay(shop):
    del shop.environment["TKD_MIN_ELEMENTS"]
    shop.output("check(start())")
    assert "negate.onnx has no part that tkd runs and that is worth the trip: " in shop.log
    assert "nothing was offloaded" in shop.log


def test_an_optimised_file_is_saved_and_then_offloaded(shop, client):
    (shop.folder / "conv.onnx").write_bytes(model(CONVOLUTION, w=np.ones((16, 16, 1, 1), "f")))
    before = client.stats()["requests"]
    program = """
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = "saved.onnx"
        start("conv.onnx", options)
        (y,) = start("saved.onnx").run(None, {"x": np.ones((1, 16, 8, 8), np.float32)})
        print(y.min(), y.max(), options.graph_optimization_level.name)
    """
    assert shop.output(program) == ["16.0 16.0 ORT_ENABLE_ALL"]
    assert "offloaded saved.onnx: 1 of 1 nodes" in shop.log
    assert client.stats()["requests"] == before + 1

    shop.environment["TKD_PROVIDER"] = ""  # the stand-in can run that file too
    assert shop.output(program, "--fallback") == ["16.0 16.0 ORT_ENABLE_ALL"]
    assert client.stats()["requests"] == before + 2


def test_a_lora_adapter_takes_effect(shop, client):
    (shop.folder / "scale.onnx").write_bytes(model(ADAPTED, w=np.float32([2])))
    before = client.stats()["requests"]
    program = """
        weight, file = onnxruntime.OrtValue.ortvalue_from_numpy(np.float32([5])), "w.onnx_adapter"
        parameters = onnxruntime.AdapterFormat()
        parameters.set_parameters({"w": weight})
        parameters.export_adapter(file)
        adapter, options = onnxruntime.LoraAdapter(), onnxruntime.RunOptions()
        adapter.Load(file)
        options.add_active_adapter(adapter)
        session, feeds = start("scale.onnx"), {"x": np.float32([3])}
        print(*session.run(None, feeds, options), *session.run(None, feeds))
    """
    assert shop.output(program) == ["[15.] [6.]"]
    assert client.stats()["requests"] == before + 2


def test_a_replaced_weight_takes_effect(shop):
    fixed = "g (float[1] x) => (float[1] y) { y = Mul(x, w) }"
    (shop.folder / "scale.onnx").write_bytes(model(fixed, w=np.float32([2])))
    program = """
        weight = onnxruntime.OrtValue.ortvalue_from_numpy(np.float32([5]))
        options = onnxruntime.SessionOptions()
        options.add_initializer("w", weight)
        print(*start("scale.onnx", options).run(None, {"x": np.float32([3])}))
    """
    assert shop.output(program) == ["[15.]"]
    assert "add_initializer" in shop.log


def test_a_program_that_adds_the_provider_itself_is_described(shop):
    program = """
        from tkclient import provider
        provider.add_to(options := onnxruntime.SessionOptions())
        check(onnxruntime.InferenceSession("negate.onnx", options))
    """
    shop.output(program)
    assert "offloaded negate.onnx" in shop.log
    assert "nothing was offloaded" not in shop.log


def test_threads_fall_back_together(tmp_path, own_daemon):
    program = f"""
        from concurrent.futures import ThreadPoolExecutor
        sessions = [start() for _ in range(10)]
        os.kill({own_daemon.process.pid}, 9)
        with ThreadPoolExecutor(4) as threads:
            print(*set(threads.map(check, [session for session in sessions for _ in range(4)])))
    """
    try:
        assert workshop(tmp_path, own_daemon.socket).output(program, "--fallback") == [CPU]
    finally:
        own_daemon.restart()


def test_a_seed_gives_the_numbers_of_onnx_runtime(shop):
    (shop.folder / "noise.onnx").write_bytes(model(NOISE))
    program = """
        onnxruntime.set_seed(7)
        print(start("noise.onnx").run(None, {"x": np.zeros(4, np.float32)}))
    """
    ours = shop.output(program)
    assert "ONNX Runtime keeps RandomNormalLike" in shop.log
    plain = subprocess.check_output([TKCLIENT[0], "program.py"], cwd=shop.folder, text=True)
    assert ours == plain.splitlines()


@pytest.mark.parametrize(
    ("flags", "outcome"), [([], "unavailable"), (["--fallback"], CPU)], ids=str
)
def test_a_daemon_that_dies(tmp_path, own_daemon, flags, outcome):
    program = f"""
        session = start()
        check(session)
        os.kill({own_daemon.process.pid}, 9)
        for attempt in (lambda: check(session), lambda: check(start())):
            try:
                print("=", attempt())
            except Exception as error:
                print("=", "unavailable" if "unavailable" in str(error) else error)
    """
    try:
        lines = workshop(tmp_path, own_daemon.socket).output(program, *flags)
    finally:
        own_daemon.restart()
    assert [line for line in lines if line.startswith("=")] == [f"= {outcome}"] * 2


def test_a_long_wait_for_shaders_is_shown_on_a_terminal(tmp_path):
    """The run is endless, and this test has the daemon compile meanwhile."""

    (tmp_path / "endless.onnx").write_bytes(ENDLESS)
    run = "start('endless.onnx').run(None, {'x': np.float32([1]), 'turns': np.array(2**40)})"
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    with Daemon() as daemon, Client(daemon.socket) as client, open(screen, "rb", 0) as shown:
        environment, text = workshop(tmp_path, daemon.socket).environment, b""
        command = [*TKCLIENT, "run", "-c", PRELUDE + run]
        with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=terminal) as program:
            for length in range(1, 120):
                chain = " ".join(f"v{n + 1} = Neg(v{n})" for n in range(length))
                graph = f"g (float[999] v0) => (float[999] v{length}) {{ {chain} }}"
                client.infer(client.load(model(graph)), {"v0": np.zeros(999, "f")})
                if b"compile shaders" in (text := text + (shown.read() or b"")):
                    break
                time.sleep(0.25)
            program.kill()
    os.close(terminal)
    assert b"tkclient: waiting for tkd to compile shaders" in text
