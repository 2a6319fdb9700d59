"""`tkclient run` with the stand-in, on small programs that know only ONNX Runtime."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from commands import ENVIRONMENT, TKCLIENT
from oracle import text_model
from test_client import NEGATE

TKD, CPU = "TkdExecutionProvider", "CPUExecutionProvider"
# ONNX Runtime has strings, and tkd does not.
STRINGS = """g (float[N] x) => (float[N] y) {
    text = Cast <to = 8> (x)  all = RegexFullMatch <pattern = ".*"> (text)
    n = Neg(x)  y = Where(all, n, x) }"""
PRELUDE = """
import os, sys
import numpy as np
import onnxruntime

def start(model="negate.onnx", *options):
    return onnxruntime.InferenceSession(model, *options, providers=["CPUExecutionProvider"])

def check(session, size=3, first=0):
    x = np.arange(first, first + size, dtype=np.float32)
    assert np.array_equal(session.run(["y"], {"x": x})[0], -x)
    return session.get_providers()[0]
"""


class Workshop:
    """A folder of models, in which programs run."""

    def __init__(self, folder, socket):
        self.folder = folder
        self.environment = ENVIRONMENT | {"TKD_SOCKET": socket, "TKD_PROVIDER": ""}
        (folder / "negate.onnx").write_bytes(NEGATE)
        (folder / "strings.onnx").write_bytes(text_model(STRINGS).SerializeToString())

    def write(self, body, name="program.py"):
        (self.folder / name).write_text(PRELUDE + textwrap.dedent(body))

    def run(self, *arguments, status=0):
        done = subprocess.run(
            [*TKCLIENT, "run", *arguments],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stderr
        self.log = done.stderr
        return done.stdout.splitlines()

    def output(self, body, *flags, status=0):
        self.write(body)
        return self.run(*flags, "program.py", status=status)


@pytest.fixture
def shop(tmp_path, daemon):
    return Workshop(tmp_path, daemon.socket)


def test_sessions_go_to_tkd_and_are_named(shop, client):
    before = client.stats()["requests"]
    program = """
        from pathlib import Path
        path = Path("negate.onnx")
        for model in (str(path), path, path.read_bytes()):
            print(check(start(model)))
    """
    assert shop.output(program) == [TKD] * 3
    assert client.stats()["requests"] == before + 3
    assert shop.log.count("tkclient: offloaded negate.onnx\n") == 2
    assert f"tkclient: offloaded a model of {len(NEGATE)} bytes\n" in shop.log


@pytest.mark.parametrize("target", [["program.py"], ["-m", "program"]], ids=" ".join)
def test_the_program_keeps_its_arguments_and_exit_status(shop, target):
    arguments = ["--fallback", "-m", "--", "-h", "two words", ""]
    shop.write("print(__name__, sys.argv[1:], check(start())); sys.exit(7)")
    assert shop.run(*target, *arguments, status=7) == [f"__main__ {arguments} {TKD}"]


def test_the_program_keeps_its_signals(shop):
    shop.output("os.kill(os.getpid(), 15)", status=-signal.SIGTERM)


def test_the_rest_of_onnx_runtime_is_as_it_was(shop):
    facts = "print(onnxruntime.get_available_providers(), onnxruntime.__file__, dir(onnxruntime))"
    plain = subprocess.check_output([sys.executable, "-c", PRELUDE + facts], text=True)
    assert shop.output(facts) == plain.splitlines()


def test_replaced_weights_are_never_ignored(shop):
    model = text_model("g (float[1] x) => (float[1] y) <float[1] w = {2}> { y = Mul(x, w) }")
    (shop.folder / "scale.onnx").write_bytes(model.SerializeToString())
    program = """
        weight = onnxruntime.OrtValue.ortvalue_from_numpy(np.float32([5]))
        options = onnxruntime.SessionOptions()
        options.add_initializer("w", weight)
        print(start("scale.onnx", options).run(None, {"x": np.float32([3])})[0])
    """
    assert shop.output(program, "--fallback") == ["[15.]"]
    shop.output(program, status=1)
    assert "tkd does not take weights from SessionOptions" in shop.log


def test_an_adapter_is_never_ignored(shop):
    program = """
        parameters = onnxruntime.AdapterFormat()
        parameters.set_parameters({})
        parameters.export_adapter("empty.onnx_adapter")
        adapter, options = onnxruntime.LoraAdapter(), onnxruntime.RunOptions()
        adapter.Load("empty.onnx_adapter")
        options.add_active_adapter(adapter)
        start().run(None, {"x": np.float32([1])}, options)
    """
    shop.output(program, status=1)
    assert "RunOptions.add_active_adapter" in shop.log


def test_a_seed_is_refused_only_for_a_model_that_draws(shop):
    model = text_model("g (float[N] x) => (float[N] y) { y = RandomNormalLike(x) }")
    (shop.folder / "noise.onnx").write_bytes(model.SerializeToString())
    program = "onnxruntime.set_seed(1); print(check(start())); start('noise.onnx')"
    assert shop.output(program, status=1) == [TKD]
    assert "set_seed" in shop.log


def test_terminate_is_honoured(shop):
    program = """
        session, options, feeds = start(), onnxruntime.RunOptions(), {"x": np.float32([1])}
        print(session.run(None, feeds, options)[0])
        options.terminate = True
        session.run(None, feeds, options)
    """
    assert shop.output(program, status=1) == ["[-1.]"]
    assert "RunOptions.terminate is set (cancelled)" in shop.log


def test_it_says_why_it_uses_the_stand_in(shop):
    assert shop.run("-c", PRELUDE + "print(check(start()), sys.argv)", "a") == [
        f"{TKD} ['-c', 'a']"
    ]
    assert "using the stand-in for InferenceSession, since TKD_PROVIDER is ''" in shop.log
    assert "nothing was offloaded" not in shop.log


def test_a_program_is_found_on_the_path(shop):
    (shop.folder / "bin").mkdir()
    script = shop.folder / "bin/speak"
    script.write_text(f"#!{sys.executable}\n{PRELUDE}\nprint(check(start()))")
    script.chmod(0o755)
    shop.environment["PATH"] += f"{os.pathsep}{script.parent}"
    assert shop.run("speak") == [TKD]
    shop.run("absent", status=1)
    assert "absent is no file, and no program on the PATH" in shop.log


def test_a_program_that_offloads_nothing_is_told_so(shop):
    shop.run("sh", "-c", "exit 3", status=3)
    assert "nothing was offloaded" in shop.log


def test_every_name_for_the_class_is_served(shop):
    program = """
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession

        class Doubling(InferenceSession):
            def run(self, names, feeds):
                return [y / 2 for y in super().run(names, {"x": 2 * feeds["x"]})]

        print(check(Doubling("negate.onnx")), isinstance(start(), InferenceSession))
    """
    assert shop.output(program) == [f"{TKD} True"]


def test_an_existing_sitecustomize_still_runs(shop):
    (shop.folder / "site").mkdir()
    (shop.folder / "site/sitecustomize.py").write_text("OWNER = 'the user'")
    shop.environment["PYTHONPATH"] += f"{os.pathsep}{shop.folder / 'site'}"
    program = "import sitecustomize; print(sitecustomize.OWNER, check(start()))"
    assert shop.output(program) == [f"the user {TKD}"]


def test_subprocesses_are_served(shop):
    shop.write("os.chdir(sys.argv[1]); print(check(start()))", "worker.py")
    shop.environment["TKD_SOCKET"] = os.path.relpath(shop.environment["TKD_SOCKET"], shop.folder)
    program = """
        import multiprocessing, subprocess

        def work():
            print(check(start()), flush=True)

        if __name__ == "__main__":
            subprocess.run([sys.executable, os.path.abspath("worker.py"), os.getcwd()], cwd="/")
            for method in ("spawn", "forkserver", "fork"):
                child = multiprocessing.get_context(method).Process(target=work)
                child.start()
                child.join()
    """
    assert shop.output(program) == [TKD] * 4


def test_a_session_is_shared_by_threads_and_forks(shop):
    program = """
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor

        session = start()

        def work(number):
            return check(session, 50_000 if number % 2 else 3, number)

        with ThreadPoolExecutor(4) as threads:
            here = threads.map(work, range(100))
            with multiprocessing.get_context("fork").Pool(2) as children:
                print(*set(children.map(work, range(20))), *set(here))
    """
    assert shop.output(program) == [f"{TKD} {TKD}"]


def test_a_model_that_tkd_cannot_run_is_refused(shop):
    shop.output("start('strings.onnx')", status=1)
    assert "tkclient: cannot offload strings.onnx: " in shop.log
    assert "RegexFullMatch" in shop.log


def test_on_request_that_model_alone_falls_back(shop):
    program = "print(check(start('strings.onnx')), check(start()))"
    assert shop.output(program, "--fallback") == [f"{CPU} {TKD}"]
    (line,) = (line for line in shop.log.splitlines() if "falls back to ONNX Runtime" in line)
    assert "strings.onnx" in line and "RegexFullMatch" in line


def test_a_method_that_tkd_lacks_is_refused_or_falls_back(shop):
    program = """
        session = start()
        binding = session.io_binding()
        binding.bind_cpu_input("x", np.ones(1, np.float32))
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        print(binding.copy_outputs_to_cpu()[0], check(session))
    """
    shop.output(program, status=1)
    assert "tkd does not offer InferenceSession.io_binding" in shop.log
    assert shop.output(program, "--fallback") == [f"[-1.] {CPU}"]


def test_a_program_that_wants_an_optimised_file_gets_it_by_falling_back(shop):
    program = """
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = "optimised.onnx"
        print(check(start("negate.onnx", options)), check(start("optimised.onnx")))
    """
    assert shop.output(program, "--fallback") == [f"{CPU} {TKD}"]


def test_a_wrong_input_is_no_reason_to_fall_back(shop):
    program = """
        session = start()
        try:
            session.run(None, {"typo": [1.0]})
        except RuntimeError as error:
            print(error.code, check(session))
    """
    assert shop.output(program, "--fallback") == [f"invalid_argument {TKD}"]


def test_cancelling_is_no_reason_to_fall_back(shop):
    program = """
        session, options = start(), onnxruntime.RunOptions()
        options.terminate = True
        try:
            session.run(None, {"x": np.float32([1])}, options)
        except RuntimeError as error:
            print(error.code, check(session))
    """
    assert shop.output(program, "--fallback") == [f"cancelled {TKD}"]


def test_a_missing_file_raises_what_onnx_runtime_does(shop):
    shop.output("start('absent.onnx')", status=1)
    assert "onnxruntime_pybind11_state.NoSuchFile" in shop.log.splitlines()[-2]


@pytest.mark.parametrize(
    ("flags", "outcome"), [([], "unavailable False"), (["--fallback"], CPU)], ids=str
)
def test_a_daemon_that_dies_is_never_an_os_error(tmp_path, own_daemon, flags, outcome):
    program = f"""
        session = start()
        check(session)
        os.kill({own_daemon.process.pid}, 9)
        for attempt in (lambda: check(session), lambda: check(start())):
            try:
                print(attempt())
            except Exception as error:
                print(error.code, isinstance(error, OSError))
    """
    try:
        assert Workshop(tmp_path, own_daemon.socket).output(program, *flags) == [outcome] * 2
    finally:
        own_daemon.restart()


def test_without_a_daemon_it_stops_at_once_unless_it_may_fall_back(tmp_path):
    shop = Workshop(tmp_path, str(tmp_path / "absent"))
    program = "print(check(start()))"
    assert shop.output(program, status=1) == []
    assert shop.log.startswith(f"tkclient: cannot reach tkd at {tmp_path}/absent")
    assert shop.output(program, "--fallback") == [CPU]
