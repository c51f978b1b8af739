"""Access, limits, cancellation and the end of a server."""

import gzip
import signal
import subprocess

import onnx
import pytest
from server import Server, command, inference, reply_on
from serving import ENDLESS, count, counter

INFER, BUSY = "/v2/models/counter/infer", "kiln_requests_in_progress"


@pytest.fixture
def model(tmp_path):
    onnx.save(counter(), tmp_path / "counter.onnx")
    return tmp_path / "counter.onnx"


def test_another_address_needs_a_key(model):
    result = subprocess.run(**command(model, "--host", "0.0.0.0"), capture_output=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "set KILN_API_KEY" in result.stderr


def test_a_key_guards_all_but_health(model):
    with Server(model, KILN_API_KEY="secret") as server:
        server.call("/health")
        for path in ("/v2", "/v1/models", "/metrics", "/docs"):
            assert "API key" in server.refusal(path, status=401)
            server.refusal(path, headers={"Authorization": "Bearer secre"}, status=401)
            server.call(path, headers={"Authorization": "Bearer secret"})


def test_a_web_page_cannot_use_it(model):
    with Server(model) as server:
        for headers in ({"Origin": "https://example.test"}, {"Host": "example.test"}):
            assert "localhost" in server.refusal("/v2", headers=headers, status=403)
        response, _ = server.exchange("/v2", headers={"Origin": "http://localhost:3000"})
        assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (200, None)


def test_limits_and_clients_that_leave(model):
    with Server(model, "--max-body-bytes", 1000, "--max-requests", 2) as server:
        assert reply_on(server.begin(INFER, {"id": "a" * 1000}, sent=0))[0] == 413
        packed, headers = gzip.compress(b" " * 100_000), {"Content-Encoding": "gzip"}
        assert "limit of 1000 bytes" in server.refusal(INFER, packed, headers, 413)
        assert server.refusal(
            INFER, inference(**ENDLESS) | {"parameters": {"timeout": 1}}, status=504
        )

        with server.begin(INFER, inference(**ENDLESS)):
            server.wait_for(BUSY, 2)
            with server.begin(INFER, inference(**ENDLESS), sent=5):
                while server.exchange("/v2")[0].status != 503:
                    pass
                server.call("/health")
        while server.exchange("/v2")[0].status != 200:
            pass
        server.wait_for(BUSY, 1)
        assert server.call(INFER, inference(**count(3)))["outputs"][0]["data"] == [3]


def test_a_clients_text_is_no_label(model):
    with Server(model) as server:
        server.refusal("/v2/models/made-up/ready", status=404)
        server.refusal("/made-up", status=404)
        assert "made-up" not in server.call("/metrics")
        assert server.metric('kiln_requests_total{model="",route="",status="404"}') == 1


def test_sigterm_finishes_what_was_accepted(model):
    with Server(model) as server:
        connection = server.begin(INFER, inference(**count(3)), sent=-1)
        server.wait_for(BUSY, 2)
        server.process.send_signal(signal.SIGTERM)
        with pytest.raises(ConnectionError):
            while True:
                server.call("/health")
        connection.sendall(b"}")
        status, answer = reply_on(connection)
        assert (status, answer["outputs"][0]["data"]) == (200, [3])
        server.process.wait()
