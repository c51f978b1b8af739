"""Tiny decoders, in each of the ways that exporters write a cache."""

import json

import numpy as np
import onnx
from harness import const, make_model, node, random, run_onnxruntime
from sheet import Sheet

F = np.float32
VOCABULARY, WIDTH, HEADS, GROUPS, DEPTH, LAYERS, CONTEXT = 300, 64, 4, 2, 16, 2, 600
WINDOW = 40
FORMS = ("concat", "distances", "attention", "scatter", "grouped", "borrowed")

BYTES = {f"<0x{byte:02X}>": byte for byte in range(256)}
BEGIN, END = 256, 257
WORDS = BYTES | {"<s>": BEGIN, "</s>": END} | {f"word{i}": i for i in range(258, VOCABULARY)}
FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [{"id": WORDS[name], "content": name, **FLAGS} for name in ("<s>", "</s>")],
    "model": {"type": "BPE", "vocab": WORDS, "merges": [], "byte_fallback": True},
    "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
}
TEMPLATE = """\
{% for message in messages %}
{{ bos_token }}{{ message.role[0] }}{{ message.content }}</s>
{%- endfor %}
{% if add_generation_prompt %}{% generation %}<s>a{% endgeneration %}{% endif %}
"""
CHAT_FILES = {
    "tokenizer_json": TOKENIZER,
    "tokenizer_config_json": {"bos_token": {"content": "<s>"}, "chat_template": TEMPLATE},
    "config_json": {"eos_token_id": END},
}


class Decoder(Sheet):
    """`form` is one of `FORMS`. Its embedding is tied to its output layer."""

    def __init__(self, form, context=CONTEXT):
        super().__init__(opset=24)
        self.form, self.context, self.presents = form, context, {}
        self.types = {"input_ids": ("int64", ["batch", "new"])}
        if form == "scatter":
            self.types |= dict.fromkeys(["write_indices", "nonpad_kv_seqlen"], ("int64", ["batch"]))
        else:
            self.types["attention_mask"] = ("int64", ["batch", "total"])
        if form in ("concat", "attention", "scatter"):
            self.types["position_ids"] = ("int64", ["batch", "new"])

        table = random(VOCABULARY, WIDTH)
        x = self("Gather", const(table), "input_ids")
        if form not in ("grouped", "borrowed"):
            positions = "position_ids" if "position_ids" in self.types else self._new_positions()
            x = self("Add", x, self("Gather", const(random(context, WIDTH)), positions))
        for layer in range(LAYERS):
            h = self._norm(x)
            q, k, v = (self._dense(h, WIDTH, n * DEPTH) for n in (HEADS, GROUPS, GROUPS))
            x = self("Add", x, self._dense(self._attend(layer, q, k, v), WIDTH, WIDTH))
            inner = self("Tanh", self._dense(self._norm(x), WIDTH, 96))
            x = self("Add", x, self._dense(inner, 96, WIDTH))
        self.logits = self("MatMul", self._norm(x), const(table.T.copy()))

    def model(self):
        outputs = {"logits": self.logits} | self.presents
        nodes = self.nodes + [node("Identity", [value], [name]) for name, value in outputs.items()]
        return make_model(nodes, self.types, list(outputs), self.constants, opset=self.opset)

    def _norm(self, x):
        return self("RMSNormalization", x, const(random(WIDTH, low=0.5, seed=len(self.nodes))))

    def _dense(self, x, inputs, outputs):
        return self("MatMul", x, const(random(inputs, outputs, seed=len(self.nodes)) / 2))

    def _length(self, name):
        return self("Gather", self("Shape", name), const(1))

    def _key_positions(self):
        return self("Range", const(0), self._length("attention_mask"), const(1))

    def _new_positions(self):
        total = self._length("attention_mask")
        return self("Range", self("Sub", total, self._length("input_ids")), total, const(1))

    def _heads(self, x, count):
        return self("Transpose", self("Reshape", x, const([0, 0, count, DEPTH])), perm=[0, 2, 1, 3])

    def _attend(self, layer, q, k, v):
        if self.form == "borrowed" and layer > 0:
            nothing = self("Slice", k, const([0]), const([0]), const([1]))
            return self._grouped(q, nothing, nothing, self.presents.values())[0]
        pasts = [f"past_key_values.{layer}.{part}" for part in ("key", "value")]
        length = self.context if self.form == "scatter" else "past"
        self.types |= dict.fromkeys(pasts, ("float32", ["batch", GROUPS, length, DEPTH]))
        if self.form in ("grouped", "borrowed"):
            y, *presents = self._grouped(q, k, v, pasts)
        else:
            heads = self._heads(q, HEADS), self._heads(k, GROUPS), self._heads(v, GROUPS)
            y, *presents = {"attention": self._fused, "scatter": self._scattered}.get(
                self.form, self._spelled
            )(*heads, pasts)
            y = self("Reshape", self("Transpose", y, perm=[0, 2, 1, 3]), const([0, 0, WIDTH]))
        names = (past.replace("past_key_values", "present") for past in pasts)
        self.presents |= dict(zip(names, presents, strict=True))
        return y

    def _fused(self, q, k, v, pasts):
        return self("Attention", q, k, v, None, *pasts, is_causal=1, softcap=9.0, outputs=3)

    def _scattered(self, q, k, v, pasts):
        k, v = (
            self("TensorScatter", past, x, "write_indices")
            for past, x in zip(pasts, (k, v), strict=True)
        )
        return self("Attention", q, k, v, None, None, None, "nonpad_kv_seqlen"), k, v

    def _grouped(self, q, k, v, pasts):
        def int32(x):
            return self("Cast", x, to=onnx.TensorProto.INT32)

        last = self("Sub", self("ReduceSum", "attention_mask", const([1]), keepdims=0), const(1))
        angles = np.outer(np.arange(self.context), 0.3 ** np.arange(DEPTH // 2))
        inputs = q, k, v, *pasts, int32(last), int32(self._length("attention_mask"))
        inputs += (
            const(np.cos(angles), F),
            const(np.sin(angles), F),
            None,
            None,
            const(random(HEADS)),
        )
        form = {"num_heads": HEADS, "kv_num_heads": GROUPS, "do_rotary": 1, "softcap": 9.0}
        return self(
            "GroupQueryAttention",
            *inputs,
            local_window_size=WINDOW,
            domain="com.microsoft",
            outputs=3,
            **form,
        )

    def _spelled(self, q, k, v, pasts):
        def repeated(x):
            spread = self(
                "Expand", self("Unsqueeze", x, const([2])), const([1, 1, HEADS // GROUPS, 1, 1])
            )
            return self("Reshape", spread, const([0, HEADS, -1, DEPTH]))

        k, v = (self("Concat", past, x, axis=2) for past, x in zip(pasts, (k, v), strict=True))
        scores = self("MatMul", q, self("Transpose", repeated(k), perm=[0, 1, 3, 2]))
        scores = self("Div", scores, const(4, F))
        back = self(
            "Sub", self("Unsqueeze", self._new_positions(), const([1])), self._key_positions()
        )
        is_seen = self("GreaterOrEqual", back, const(0))
        if self.form == "distances":
            is_seen = self("And", is_seen, self("Less", back, const(WINDOW)))
            buckets = self("Clip", back, const(0), const(9))
            scores = self(
                "Add", scores, self("Gather", const(random(HEADS, 10) * 3), buckets, axis=1)
            )
        is_real = self("Unsqueeze", self("Cast", "attention_mask", to=9), const([1, 2]))
        mask = self("Where", self("And", is_seen, is_real), const(0, F), const(np.finfo(F).min, F))
        return self("MatMul", self("Softmax", self("Add", scores, mask)), repeated(v)), k, v


class Translator(Decoder):
    """A decoder whose layers also attend to a source."""

    def _attend(self, layer, q, k, v):
        pasts = [f"past_key_values.{layer}.encoder.{part}" for part in ("key", "value")]
        self.types |= dict.fromkeys(pasts, ("float32", ["batch", GROUPS, "source", DEPTH]))
        y = self("Transpose", self("Attention", self._heads(q, HEADS), *pasts), perm=[0, 2, 1, 3])
        return self(
            "Add", super()._attend(layer, q, k, v), self("Reshape", y, const([0, 0, WIDTH]))
        )


def write_translator(folder):
    """Returns its encoder, what makes the source's keys and values, and its decoder."""
    tokens = {
        "input_ids": ("int64", ["batch", "source"]),
        "attention_mask": ("int64", ["batch", "source"]),
    }
    encoder = make_model(
        [node("Gather", "table input_ids", "y")], tokens, "y", {"table": random(VOCABULARY, 8)}
    )
    names = [f"present.{n}.encoder.{part}" for n in range(LAYERS) for part in ("key", "value")]
    nodes = [node("Unsqueeze", "encoder_hidden_states one", "x")]
    nodes += [node("MatMul", ["x", f"w{i}"], name) for i, name in enumerate(names)]
    constants = {f"w{i}": random(GROUPS, 8, DEPTH, seed=i) for i in range(len(names))} | {
        "one": [1]
    }
    first = make_model(
        nodes, {"encoder_hidden_states": ("float32", ["batch", "source", 8])}, names, constants
    )
    models = encoder, first, Translator("concat").model()
    folder.mkdir(exist_ok=True)
    for name, model in zip(("encoder", "decoder", "decoder_with_past"), models, strict=True):
        onnx.save(model, folder / f"{name}_model.onnx")
    (folder / "config.json").write_text('{"decoder_start_token_id": 2}')
    return models


def prompt(length, seed=0):
    return random(length, dtype=np.int64, low=0, high=VOCABULARY, seed=seed).tolist()


def step_feeds(model, tokens, past, state=None):
    """For one sequence, which has seen `past` tokens. With no state, its cache is empty."""
    feeds = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, past + len(tokens)), np.int64),
        "position_ids": past + np.arange(len(tokens))[None],
        "write_indices": np.array([past]),
        "nonpad_kv_seqlen": np.array([past + len(tokens)]),
    }
    for each in model.graph.input:
        if each.name.startswith("past") and "encoder" not in each.name:
            room = each.type.tensor_type.shape.dim[2].dim_value
            feeds[each.name] = state[each.name] if state else np.zeros((1, GROUPS, room, DEPTH), F)
    return {each.name: feeds[each.name] for each in model.graph.input if each.name in feeds}


def expected_logits(model, tokens, run=run_onnxruntime):
    """What the model itself gives, for one token at a time."""
    rows, state = [], None
    for past, token in enumerate(tokens):
        outputs = run(model, step_feeds(model, [token], past, state))
        rows.append(outputs.pop("logits")[0, 0])
        state = {name.replace("present", "past_key_values"): x for name, x in outputs.items()}
    return np.array(rows)


def write_folder(folder, model=None, **files):
    """A file's name has "_" for its last dot. A value that is not text is written as JSON."""
    folder.mkdir(exist_ok=True)
    onnx.save(model or Decoder("concat").model(), folder / "model.onnx")
    for name, value in files.items():
        path = folder / ".".join(name.rsplit("_", 1))
        path.write_text(value if isinstance(value, str) else json.dumps(value))
    return folder
