"""Starts `kiln serve` on loopback, and talks to it."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx
import tensorkiln as tk
from harness import const, make_model, node

PATIENCE = 60  # Seconds. Only a failing test waits this long.
BUILD = Path(tk.__file__).parents[2]


def command(*arguments, **variables):
    """What `subprocess` needs to run the server with this Python."""
    paths = {"PATH": str(Path(sys.executable).parent), "PYTHONPATH": str(BUILD / "python")}
    return {
        "args": [BUILD / "bin/kiln", "serve", "--port", "0", *map(str, arguments)],
        "env": os.environ | paths | variables,
        "text": True,
    }


class Server:
    def __init__(self, *arguments, **variables):
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            **command(*arguments, **variables), stdout=subprocess.PIPE, stderr=self._log
        )
        line = self.process.stdout.readline()
        assert line.startswith("Listening on http://127.0.0.1:"), self.log()
        self.port = int(line.rpartition(":")[2])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(PATIENCE) == 0, (self.process.returncode, self.log()[-4000:])
        finally:
            self.process.kill()
            self.process.stdout.close()
        assert "Traceback" not in self.log(), self.log()

    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def exchange(self, path, body=None, headers=None):
        """The response and its body. With no body it is a GET, and a dict goes as JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            data = json.dumps(body).encode() if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, data, headers or {})
            response = connection.getresponse()
            return response, response.read()
        finally:
            connection.close()

    def call(self, path, body=None, headers=None, status=200):
        response, content = self.exchange(path, body, headers)
        assert response.status == status, content
        is_json = response.getheader("Content-Type") == "application/json"
        return json.loads(content) if is_json else content.decode()

    def refusal(self, path, body=None, headers=None, status=400):
        error = self.call(path, body, headers, status)["error"]
        return error["message"] if path.startswith("/v1/") else error

    def begin(self, path, body, sent=None):
        """Sends a request with the first bytes of its body, and gives the socket."""
        data = json.dumps(body).encode()
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
        connection.sendall(head.encode() + data[:sent])
        return connection

    def metric(self, name):
        """The sum over the labels that follow `name`."""
        lines = self.call("/metrics").splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))

    def wait_for(self, name, value):
        deadline = time.monotonic() + PATIENCE
        while self.metric(name) != value:
            assert time.monotonic() < deadline, f"{name} is {self.metric(name)}"
            time.sleep(0.01)


def reply_on(connection):
    with connection:
        response = http.client.HTTPResponse(connection)
        response.begin()
        return response.status, json.load(response)


def inference(**feeds):
    """The JSON of a request with arrays of float32 or int64."""
    inputs = [
        {
            "name": name,
            "datatype": "FP32" if x.dtype.kind == "f" else "INT64",
            "shape": x.shape,
            "data": x.ravel().tolist(),
        }
        for name, x in feeds.items()
    ]
    return {"inputs": inputs}


def write_version(repository, version, config=None, name="scale"):
    """A model that multiplies rows of four by the number of its version."""
    folder = repository / name / str(version)
    folder.mkdir(parents=True)
    factor = {"factor": const(version, "float32").value}
    model = make_model([node("Mul", "x factor", "y")], {"x": ("float32", ["n", 4])}, "y", factor)
    onnx.save(model, folder / "model.onnx")
    if config is not None:
        (folder.parent / "config.pbtxt").write_bytes(config.encode())
    return repository
