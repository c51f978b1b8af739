"""Mixed good and bad requests, while a model is swapped. KILN_SOAK_SECONDS makes the run longer."""

import itertools
import json
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from decoders import CHAT_FILES, write_folder
from encoders import Encoder, text_feeds, write_encoder
from harness import assert_same, run_onnxruntime
from server import Server, inference, reply_on, write_version

SECONDS = float(os.environ.get("KILN_SOAK_SECONDS", 4))
CLIENTS = 6
SCALE, LOAD = "/v2/models/scale/infer", "/v2/repository/models/scale/load"
TEXTS = ["word " * n for n in range(1, 16, 2)]
GREEDY = {"model": "writer", "temperature": 0, "max_tokens": 8}


class Client:
    def __init__(self, server, embeddings, completions, seed):
        self.server, self.embeddings, self.completions = server, embeddings, completions
        self.random = random.Random(seed)

    def run(self, deadline):
        good = [self.infer, self.embed, self.complete, self.dawdle]
        acts = [*good, self.garble, self.misstate, self.leave]
        for count in itertools.count():
            if count > 20 and time.monotonic() > deadline:
                return count
            self.random.choice(acts)()
        return None

    def rows(self):
        return np.arange(4 * self.random.randint(1, 8), dtype=np.float32).reshape(-1, 4)

    def check_scaled(self, x, answer):
        assert answer["outputs"][0]["data"] == (x.ravel() * int(answer["model_version"])).tolist()

    def infer(self):
        x = self.rows()
        self.check_scaled(x, self.server.call(SCALE, inference(x=x)))

    def embed(self):
        texts = self.random.choices(TEXTS, k=self.random.randint(1, 5))
        data = self.server.call("/v1/embeddings", {"model": "embedder", "input": texts})["data"]
        found = [np.float32(each["embedding"]) for each in data]
        assert_same(found, [self.embeddings[text] for text in texts], rtol=1e-3, atol=2e-4)

    def complete(self):
        text = self.random.choice(TEXTS)
        assert completion(self.server, text) == self.completions[text]

    def dawdle(self):
        x = self.rows()
        connection = self.server.begin(SCALE, inference(x=x), sent=-2)
        time.sleep(self.random.random() / 20)
        connection.sendall(b"]}")
        self.check_scaled(x, reply_on(connection)[1])

    def garble(self):
        body = bytearray(json.dumps(inference(x=self.rows())).encode())
        body[self.random.randrange(len(body))] = self.random.randrange(256)
        assert self.server.exchange(SCALE, bytes(body))[0].status in (200, 400)

    def misstate(self):
        request = inference(x=self.rows())
        request["inputs"][0]["shape"] = [self.random.randint(9, 1000), 4]
        assert "but data of" in self.server.refusal(SCALE, request)

    def leave(self):
        endless = GREEDY | {"prompt": "a", "max_tokens": 500, "ignore_eos": True}
        request = endless | {"stream": self.random.random() < 0.5}
        with self.server.begin("/v1/completions", request, sent=self.random.choice([9, None])):
            time.sleep(self.random.random() / 200)


def completion(server, text):
    return server.call("/v1/completions", GREEDY | {"prompt": text})["choices"][0]["text"]


def test_every_accepted_request_is_answered_rightly_in_flat_memory(tmp_path):
    repository = write_version(tmp_path / "models", 1, "max_batch_size: 8 dynamic_batching {}")
    folders = write_encoder(tmp_path / "embedder"), write_folder(tmp_path / "writer", **CHAT_FILES)
    encoder = Encoder()
    pooled = encoder.giving(y=encoder.mean())
    embeddings = {text: run_onnxruntime(pooled, text_feeds(text))["y"][0] for text in TEXTS}
    versions, memory, requests = itertools.count(2), [], 0

    with Server(*folders, "--model-repository", repository) as server:
        completions = {text: completion(server, text) for text in TEXTS}
        clients = [Client(server, embeddings, completions, seed) for seed in range(CLIENTS)]
        for _ in range(4):
            with ThreadPoolExecutor(CLIENTS) as pool:
                running = [pool.submit(c.run, time.monotonic() + SECONDS / 4) for c in clients]
                while not all(each.done() for each in running):
                    write_version(repository, version := next(versions))
                    server.call(LOAD, b"")
                    shutil.rmtree(repository / "scale" / str(version - 1))
                    time.sleep(0.2)
            requests += sum(each.result() for each in running)
            server.wait_for("kiln_requests_in_progress", 1)
            memory.append(server.metric("process_resident_memory_bytes") / 2**20)
    print(f"{requests} requests, {version} versions, MiB after each quarter: {memory}")
    assert memory[-1] < memory[0] + 16
