# mypy: disable-error-code="import-not-found"
"""Converts a float32 checkpoint of the Llama family to llama.cpp's Q4_0, with no tokenizer."""

import ctypes
import json
from pathlib import Path

from benchmarks.common import BenchmarkError
from benchmarks.zoo import cache


def write_q4_0(checkpoint: Path, destination: Path) -> None:
    import llama_cpp

    with cache.scratch() as folder:
        _write_floats(checkpoint, folder / "floats.gguf")
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
        files = bytes(folder / "floats.gguf"), bytes(destination)
        if llama_cpp.llama_model_quantize(*files, ctypes.byref(options)) != 0:
            raise BenchmarkError(f"llama.cpp cannot quantize {checkpoint}")


def _write_floats(checkpoint: Path, destination: Path) -> None:
    import gguf
    from safetensors.numpy import load_file

    config = json.loads((checkpoint / "config.json").read_text())
    if config["model_type"] != "llama":
        raise BenchmarkError(f"{checkpoint} holds a {config['model_type']}, and not a llama")
    layers = config["num_hidden_layers"]
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(destination, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for file in sorted(checkpoint.glob("*.safetensors")):
        for name, weights in load_file(file).items():
            # llama.cpp rotates neighbors, where the checkpoint pairs the halves of each head.
            if count := heads.get(name.split(".")[-2]):
                halves = weights.reshape(count, 2, -1, weights.shape[1])
                weights = halves.swapaxes(1, 2).reshape(weights.shape)
            writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
