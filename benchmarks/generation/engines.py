# mypy: disable-error-code="import-not-found"
"""The three engines, each as an endless iterator over the greedy tokens that follow a prompt."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

Generate = Callable[[list[int]], Iterator[int]]

#: Room for the longest prompt and what follows it.
CONTEXT = 2304


def kiln(package: Path, threads: int) -> Generate:
    import tensorkiln

    generator = tensorkiln.Generator(package, threads=threads)
    return lambda prompt: generator.generate(prompt, stop_tokens=[])


def llama_cpp(file: Path, threads: int) -> Generate:
    import llama_cpp

    options = {"n_threads": threads, "n_threads_batch": threads, "flash_attn": True}
    model = llama_cpp.Llama(str(file), n_ctx=CONTEXT, verbose=False, **options)
    held: list[int] = []

    def generate(prompt: list[int]) -> Iterator[int]:
        model.n_tokens = len(prompt) - 1 if prompt == held else 0
        held[:], fresh = prompt, prompt[model.n_tokens :]
        while True:
            model.eval(fresh)
            logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
            fresh = [int(np.ctypeslib.as_array(logits, (model.n_vocab(),)).argmax())]
            yield fresh[0]

    return generate


def genai(folder: Path, threads: int) -> Generate:
    import onnxruntime_genai as og

    config = og.Config(str(folder))
    session = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": session}}))
    model = og.Model(config)
    options = og.GeneratorParams(model)
    options.set_search_options(max_length=CONTEXT, min_length=CONTEXT, do_sample=False)
    generator = og.Generator(model, options)
    held: list[int] = []

    def generate(prompt: list[int]) -> Iterator[int]:
        kept = len(prompt) - 1 if prompt == held else 0
        held[:] = prompt
        generator.rewind_to(kept)
        generator.append_tokens(prompt[kept:])
        while True:
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return generate
