"""Tiny text encoders, with the ways in which exporters mask and pool."""

import numpy as np
from decoders import DEPTH, HEADS, TOKENIZER, VOCABULARY, WIDTH, write_folder
from harness import const, make_model, node, random
from sheet import Sheet

F = np.float32
LONGEST = 96
MASKS = ("added", "selected", "fused")
PADDING = {"padding_mask": "attention_mask"}


class Encoder(Sheet):
    """`mask` is one of `MASKS`, or None if attention sees every position."""

    def __init__(self, mask="added", shape=("batch", "length")):
        super().__init__()
        self.types = dict.fromkeys(["input_ids", "attention_mask"], ("int64", list(shape)))
        length = self("Gather", self("Shape", "input_ids"), const(1))
        positions = self("Range", const(0), length, const(1))
        x = self("Gather", const(random(VOCABULARY, WIDTH)), "input_ids")
        x = self("Add", x, self("Gather", const(random(LONGEST, WIDTH)), positions))
        for _ in range(2):
            x = self._norm(self("Add", x, self.dense(self._attend(x, mask, length))))
            x = self._norm(self("Add", x, self.dense(self("Gelu", self.dense(x)))))
        self.tokens = x

    def giving(self, **outputs):
        outputs = outputs or {"last_hidden_state": self.tokens}
        nodes = self.nodes + [node("Identity", [value], [name]) for name, value in outputs.items()]
        return make_model(nodes, self.types, list(outputs), self.constants, opset=self.opset)

    def flags(self, *axes, to=1):
        return self("Unsqueeze", self("Cast", "attention_mask", to=to), const(axes))

    def mean(self):
        total = self("ReduceSum", self("Mul", self.tokens, self.flags(2)), const([1]), keepdims=0)
        return self("Div", total, self("ReduceSum", self.flags(2), const([1]), keepdims=0))

    def first(self):
        return self("Gather", self.tokens, const(0), axis=1)

    def dense(self, x, outputs=WIDTH):
        return self("MatMul", x, const(random(WIDTH, outputs, seed=len(self.nodes)) / 4))

    def _norm(self, x):
        return self("LayerNormalization", x, const(random(WIDTH, low=0.5)))

    def _attend(self, x, mask, length):
        def heads():
            split = self("Reshape", self.dense(x), const([0, 0, HEADS, DEPTH]))
            return self("Transpose", split, perm=[0, 2, 1, 3])

        q, k, v = heads(), heads(), heads()
        if mask == "fused":
            rows = self("Concat", self("Unsqueeze", length, const([0])), const([1]), axis=0)
            y = self("Attention", q, k, v, self("Expand", self.flags(1, 2, to=9), rows))
        else:
            scores = self("MatMul", q, self("Transpose", k, perm=[0, 1, 3, 2]))
            if mask == "added":
                hidden = self("Sub", const(1, F), self.flags(1, 2))
                scores = self("Add", scores, self("Mul", hidden, const(-1e4, F)))
            elif mask == "selected":
                scores = self("Where", self.flags(1, 2, to=9), scores, const(np.finfo(F).min, F))
            y = self("MatMul", self("Softmax", scores), v)
        return self("Reshape", self("Transpose", y, perm=[0, 2, 1, 3]), const([0, 0, WIDTH]))


def sentences(*rows, seed=0):
    """Feeds from masks such as "0110"."""
    mask = np.array([[*map(int, row)] for row in rows])
    ids = random(*mask.shape, dtype=np.int64, low=0, high=VOCABULARY, seed=seed)
    return {"input_ids": ids, "attention_mask": mask}


def text_feeds(text):
    """What `TOKENIZER` makes of it: a token for each byte."""
    ids = np.array([list(text.encode())])
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def write_encoder(folder, model=None, **files):
    files = {
        "tokenizer_json": TOKENIZER,
        "config_json": {"max_position_embeddings": LONGEST},
    } | files
    return write_folder(folder, model or Encoder().giving(), **files)
