"""A full disk, a read-only folder, Ctrl-C and exhausted memory each end the command cleanly."""

import fcntl
import os
import resource
import signal
import subprocess
from pathlib import Path

import long_jobs
import numpy as np
import onnx
import pytest
import samples
import tensorkiln as tk
from endings import FOREVER, MIB, make_threads_costly, obey_permissions, set_limit, snapshot
from harness import make_model, node, random

X = random(64, 64)
DATA = "--input-dataset x,npy,dir,data"
RUN = "kiln run model.kiln --input x=data/x.npy"
# Each line, and the files that it writes in the folder "out".
WRITERS = {
    "kiln compile model.onnx -o out/a": "a",
    "kiln compile model.onnx -o out/a --weights-file out/b": "a b",
    "kiln weights model.onnx -o out/a": "a",
    f"{RUN} --output-dir out": "small.npy large.npy",
    f"{RUN} --output-dir out --trace out/a": "small.npy large.npy a",
    "kiln inspect model.kiln --dot out/a": "a",
    f"kiln profile model.onnx {DATA} -o out/a": "a",
    f"kiln tune model.onnx {DATA} --profile p.yaml --max-error 1 -o out/a": "a",
    "model-profiler -model=model.onnx -input-dataset=x,npy,dir,data -dump-profile=out/a": "a",
}


@pytest.fixture(autouse=True)
def files(kiln):
    onnx.save(long_jobs.product(), "model.onnx")
    tk.compile("model.onnx").save("model.kiln")
    tk.profile("model.onnx", [{"x": X}]).save("p.yaml")
    os.mkdir("out")
    os.mkdir("data")
    np.save("data/x.npy", X)


@pytest.fixture
def start(build_folder):
    """Starts a line. `prepare` runs in the child first."""
    children = []

    def popen(line, prepare=None, **options):
        program, *words = line.split()
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        command = [build_folder / "bin" / program, *words]
        children.append(subprocess.Popen(command, preexec_fn=prepare, **options))
        return children[-1]

    yield popen
    for child in children:
        with child:
            child.kill()


def ending(child):
    return child.communicate(timeout=60)[1], child.returncode


@pytest.fixture
def fails(start):
    """Gives the message of a line that must end with `status`, and change no file."""

    def run(line, prepare, status=1, **options):
        before = snapshot()
        message, found = ending(start(line, prepare, **options))
        assert found == status, message
        assert snapshot() == before
        return message

    return run


def write_earlier(line):
    for name in WRITERS[line].split():
        Path("out", name).write_text("earlier")


def room_for(size):
    """A limit on a file's size fails a write just where a full disk does."""
    return lambda: set_limit(resource.RLIMIT_FSIZE, size)


@pytest.mark.parametrize("line", WRITERS)
def test_a_full_disk(start, fails, line):
    assert ending(start(line)) == ("", 0)
    sizes = {path.name: path.stat().st_size for path in Path("out").iterdir()}
    assert sizes.keys() == set(WRITERS[line].split())
    write_earlier(line)
    # With room for all but the last byte of the largest file, the others must not appear either.
    for room in (0, max(sizes.values()) - 1):
        message = fails(line, room_for(room))
        assert message.startswith("kiln: cannot write 'out/")
        assert message.endswith("': File too large\n")


def test_a_full_disk_after_the_weights(fails):
    onnx.save(samples.difference(), "weightless.onnx")
    line = "kiln compile weightless.onnx -o out/a --weights-file out/b"
    assert "'out/a': File too large" in fails(line, room_for(256))


def test_a_failed_run_removes_the_folders_that_it_made(fails):
    assert "too large" in fails(f"{RUN} --output-dir new/newer", room_for(0))
    assert "too long" in fails(f"{RUN} --output-dir new/{'n' * 300}", lambda: None)


@pytest.mark.parametrize("line", WRITERS)
def test_a_read_only_folder(fails, line):
    write_earlier(line)
    os.chmod("out", 0o555)
    message = fails(line, obey_permissions)
    assert message.startswith("kiln: cannot write 'out/")
    assert message.endswith("': Permission denied\n")


@pytest.mark.parametrize(
    "line", ["kiln operators", "kiln --version", "kiln run --help", "kiln inspect model.kiln"]
)
def test_standard_output_that_takes_nothing(fails, line):
    complaint = "kiln: cannot write to standard output: "
    with open("/dev/full", "w") as full:
        assert fails(line, lambda: None, stdout=full) == complaint + "No space left on device\n"
    assert fails(line, lambda: os.close(1)) == complaint + "Bad file descriptor\n"

    # As with any program, a reader that has left, such as `head`, ends it in silence.
    reader, writer = os.pipe()
    os.close(reader)
    assert fails(line, lambda: None, -signal.SIGPIPE, stdout=writer) == ""
    os.close(writer)


def test_closed_streams_spoil_no_file(start):
    assert ending(start(f"{RUN} --output-dir out", lambda: os.closerange(0, 3)))[1] == 1
    expected = tk.Runner("model.kiln").run({"x": X})["large"]
    assert np.array_equal(np.load("out/large.npy"), expected)


@pytest.mark.parametrize(
    ("line", "number", "word"),
    [
        ("kiln compile long.onnx -o out/a", signal.SIGINT, "interrupted"),
        ("kiln profile endless.onnx --freeze {} -o out/a", signal.SIGINT, "interrupted"),
        (
            "kiln run endless.onnx --input x=x.npy --input turns=turns.npy",
            signal.SIGINT,
            "interrupted",
        ),
        ("kiln bench endless.onnx --input turns=turns.npy", signal.SIGTERM, "terminated"),
    ],
)
def test_a_signal_in_a_long_job(start, line, number, word):
    # The passes of this one fill the pipe, so it cannot end before the test lets it.
    onnx.save(long_jobs.folding(5000, width=2), "long.onnx")
    onnx.save(long_jobs.counting(), "endless.onnx")
    np.save("x.npy", np.float32([[0]]))
    np.save("turns.npy", FOREVER)
    Path("out/a").write_text("earlier")
    before = snapshot()
    line = line.format("turns=turns.npy --freeze x=x.npy")
    child = start(line, env=os.environ | {"KILN_PRINT_PASSES": "1"})
    assert child.stderr.read(1)
    child.send_signal(number)
    message, status = ending(child)
    assert message.endswith(f"kiln: {word}\n")
    assert status == -number
    assert snapshot() == before


def test_ctrl_c_while_it_writes(fails):
    def interrupt_when_a_folder_is_made():
        watched = os.open("out", os.O_RDONLY)
        os.set_inheritable(watched, True)
        fcntl.fcntl(watched, fcntl.F_SETSIG, signal.SIGINT)
        fcntl.fcntl(watched, fcntl.F_NOTIFY, fcntl.DN_CREATE)

    line = f"{RUN} --output-dir out/new"
    message = fails(line, interrupt_when_a_folder_is_made, -signal.SIGINT, close_fds=False)
    assert message == "kiln: interrupted\n"


def little_memory():
    set_limit(resource.RLIMIT_AS, 512 * MIB)


@pytest.mark.parametrize(
    "line",
    [
        "kiln run big.onnx --input x=x.npy --input size=size.npy --output-dir out/new",
        "kiln profile big.onnx --freeze x=x.npy --input-dataset size,npy,file,list -o out/a",
        "kiln bench model.kiln --dim n=100000000",
    ],
)
def test_exhausted_memory(fails, line):
    onnx.save(long_jobs.expanding(), "big.onnx")
    np.save("x.npy", np.float32(1))
    np.save("size.npy", [2**28])
    Path("list").write_text("size.npy")
    assert "out of memory" in fails(line, little_memory)


def test_exhausted_memory_in_compiling(fails):
    # There is room to map the weights, but not to pack them too.
    weights = {"w": np.zeros((2048, 4096), np.float32)}
    model = make_model([node("MatMul", "x w", "y")], {"x": ("float32", [1, 2048])}, "y", weights)
    onnx.save(model, "wide.onnx")
    line = "kiln compile wide.onnx -o out/a"
    assert "memory" in fails(line, lambda: set_limit(resource.RLIMIT_AS, 64 * MIB))


def test_threads_that_cannot_start(fails):
    line = "kiln bench model.kiln --dim n=4096 --threads 2"
    message = fails(line, lambda: (little_memory(), make_threads_costly()))
    assert "cannot start 2 threads" in message


def test_more_outputs_than_a_process_may_have_open(start):
    split = node("SplitToSequence", "x", "y")
    onnx.save(make_model([split], {"x": ("float32", [300])}, "y"), "split.onnx")
    np.save("x.npy", np.arange(300, dtype=np.float32))
    line = "kiln run split.onnx --input x=x.npy --output-dir out"
    assert ending(start(line, lambda: set_limit(resource.RLIMIT_NOFILE, 128))) == ("", 0)
    assert len(os.listdir("out")) == 300
    assert np.load("out/y.299.npy") == 299


def test_a_replaced_file_keeps_its_links_and_permissions(kiln):
    Path("out/a").write_text("earlier")
    os.chmod("out/a", 0o600)
    os.symlink("out/a", "link")
    kiln("compile", "model.onnx", "-o", "link")
    assert Path("link").is_symlink()
    assert Path("out/a").read_bytes() == Path("model.kiln").read_bytes()
    assert Path("out/a").stat().st_mode & 0o777 == 0o600
