"""`kiln serve` with real clients and real models. `make test-clients` runs these."""

import numpy as np
import onnx
import openai
import pytest
import sentence_transformers as st
import tritonclient.http as triton
from decoders import CHAT_FILES, write_folder
from harness import make_model, node, random
from huggingface_hub import snapshot_download
from optimum.exporters.onnx import main_export
from server import Server, write_version
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

EMBEDDER, RANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
TEXTS = ["A man plays the flute.", "Où est la gare ?", "", "Paris is in France. " * 200]
KEY = "secret"
ARRAYS = {
    "half": random(2, 3, dtype=np.float16),
    "flags": np.array([True, False]),
    "large": np.array([2**63 + 1], np.uint64),
    "words": np.array([["é", ""], ["a\0b", "c"]], object),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    snapshot_download(EMBEDDER, local_dir=folder / "embedder", allow_patterns="*.json")
    main_export(
        EMBEDDER, folder / "embedder/onnx", library_name="transformers", do_validation=False
    )
    main_export(RANKER, folder / "ranker", "text-classification", library_name="transformers")
    write_folder(folder / "writer", **CHAT_FILES)
    nodes = [node("Identity", name, f"{name}_out") for name in ARRAYS]
    onnx.save(make_model(nodes, ARRAYS, [f"{name}_out" for name in ARRAYS]), folder / "echo.onnx")
    models = sorted(folder.iterdir())
    repository = write_version(folder / "models", 2, "max_batch_size: 4 dynamic_batching {}")
    with Server(*models, "--model-repository", repository, "--api-key", KEY) as server:
        yield server


@pytest.fixture
def client(server):
    return openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key=KEY, max_retries=0)


@pytest.fixture
def triton_client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}", concurrency=4) as client:
        yield client


def headers():
    """tritonclient adds to the dict that it is given."""
    return {"Authorization": f"Bearer {KEY}"}


def triton_input(name, array, is_binary=True):
    given = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return given.set_data_from_numpy(array, is_binary)


@pytest.mark.parametrize("is_binary", [True, False])
def test_tritonclient_sends_every_kind_of_tensor(triton_client, is_binary):
    inputs = [triton_input(name, x, is_binary) for name, x in ARRAYS.items()]
    outputs = [triton.InferRequestedOutput(f"{name}_out", is_binary) for name in ARRAYS]
    result = triton_client.infer("echo", inputs, outputs=outputs, headers=headers())
    for name, x in ARRAYS.items():
        expected = np.vectorize(str.encode, "O")(x) if is_binary and x.dtype == object else x
        np.testing.assert_array_equal(result.as_numpy(f"{name}_out"), expected, strict=True)


def test_tritonclient_manages_a_repository(triton_client):
    assert triton_client.is_server_ready()
    assert triton_client.get_model_config("scale", headers=headers())["max_batch_size"] == 4
    rows = [random(1 + i % 3, 4, seed=i) for i in range(12)]
    options = {"headers": headers(), "request_compression_algorithm": "deflate"}
    pending = [triton_client.async_infer("scale", [triton_input("x", x)], **options) for x in rows]
    for x, request in zip(rows, pending, strict=True):
        np.testing.assert_array_equal(request.get_result().as_numpy("y"), 2 * x)
    (counts,) = triton_client.get_inference_statistics("scale", headers=headers())["model_stats"]
    assert counts["inference_count"] == 24

    triton_client.unload_model("scale", headers())
    assert not triton_client.is_model_ready("scale", headers=headers())
    triton_client.load_model("scale", headers())
    assert triton_client.get_model_metadata("scale", headers=headers())["versions"] == ["2"]
    with pytest.raises(InferenceServerException, match="input 'x' has shape"):
        triton_client.infer("scale", [triton_input("x", random(1, 5))], headers=headers())


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}])
def test_embeddings_equal_sentence_transformers(client, server, options):
    data = client.embeddings.create(model="embedder", input=TEXTS, **options).data
    expected = st.SentenceTransformer(EMBEDDER).encode(TEXTS)
    np.testing.assert_allclose([each.embedding for each in data], expected, atol=2e-6)
    assert "padding will be computed" not in server.log()


def test_scores_equal_a_cross_encoders(server):
    query = "Where is Paris?"
    request = {"model": "ranker", "query": query, "texts": TEXTS, "raw_scores": True}
    found = {each["index"]: each["score"] for each in server.call("/rerank", request, headers())}
    expected = st.CrossEncoder(RANKER).predict([(query, text) for text in TEXTS])
    np.testing.assert_allclose([found[i] for i in range(len(TEXTS))], expected, atol=1e-4)


def test_openai_chats_and_completes(client, server):
    assert {"writer", "embedder"} <= {model.id for model in client.models.list()}
    greedy = {"model": "writer", "temperature": 0, "max_tokens": 12}
    chat = greedy | {"messages": [{"role": "user", "content": "hello"}]}
    expected = server.call("/v1/chat/completions", chat, headers())["choices"][0]["message"][
        "content"
    ]
    assert client.chat.completions.create(**chat).choices[0].message.content == expected != ""
    pieces = client.chat.completions.create(**chat, stream=True)
    assert "".join(piece.choices[0].delta.content for piece in pieces) == expected

    whole = client.completions.create(prompt="Once", **greedy)
    pieces = client.completions.create(prompt="Once", **greedy, stream=True)
    assert "".join(piece.choices[0].text for piece in pieces) == whole.choices[0].text
    assert whole.usage.prompt_tokens == 4
    with pytest.raises(openai.BadRequestError, match="frequency_penalty"):
        client.chat.completions.create(**chat, frequency_penalty=1)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
