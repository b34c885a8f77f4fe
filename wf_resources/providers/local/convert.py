"""Turns a folder of safetensors into the GGUF file that llama.cpp loads."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from gguf import MODEL_ARCH, GGMLQuantizationType, GGUFWriter, PoolingType, SafetensorsLocal, get_tensor_name_map
from gguf.quants import quantize
from numpy.typing import NDArray

from wf_resources.errors import ProviderUnusable
from wf_resources.providers.local.vocabulary import Unsupported, add_byte_pairs, add_word_pieces, read_json
from wf_resources.values import Json

Tensors: TypeAlias = Iterator[tuple[str, NDArray[Any]]]

_Q8_BLOCK = 32
_NUMBER_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def check_architecture(model: str, folder: Path) -> None:
    """Needs only config.json, so that a model is refused before its weights are downloaded."""
    config = read_json(folder / "config.json")
    kind = config.get("model_type")
    if kind not in _FAMILIES:
        raise _refusal(model, f"the architecture {(config.get('architectures') or [kind])[0]}")
    oddities = {
        "Mamba layers": "mamba" in config.get("layer_types", []),
        "a mixture of experts": config.get("num_local_experts"),
        "scaled positions (rope_scaling)": _rope(config).get("rope_type", "default") != "default",
        "quantized safetensors": config.get("quantization_config"),
        f"the activation {config.get('hidden_act')}": config.get("hidden_act")
        != ("gelu" if kind == "bert" else "silu"),
    }
    for oddity, present in oddities.items():
        if present:
            raise _refusal(model, oddity)


def convert(model: str, folder: Path, target: Path) -> None:
    try:
        check_architecture(model, folder)
        config = read_json(folder / "config.json")
        architecture, fill = _FAMILIES[config["model_type"]]
        writer = GGUFWriter(target, architecture, use_temp_file=True)
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config.get("shared_intermediate_size") or config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        fill(writer, folder, config)
    except Unsupported as error:
        raise _refusal(model, str(error)) from error
    except (FileNotFoundError, LookupError, ValueError, AttributeError) as error:
        raise ProviderUnusable(
            f'The model "{model}" has a missing or damaged file in {folder}: {error!r}. Download it again.'
        ) from error
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _refusal(model: str, part: str) -> ProviderUnusable:
    return ProviderUnusable(
        f'The model "{model}" cannot be used as it is: wf does not convert {part}. It converts Granite, SmolLM2 '
        "and BERT models. For any other, name a .gguf file, on disk or as OWNER/REPOSITORY/FILE.gguf."
    )


def _rope(config: Json) -> Json:
    """Where the settings of rotary positions are depends on the version of `transformers` that saved the model."""
    if config.get("rope_scaling"):
        return {"rope_type": "scaled", **config["rope_scaling"]}
    return config.get("rope_parameters") or {}


def _fill_decoder(writer: GGUFWriter, folder: Path, config: Json) -> None:
    heads = config["num_attention_heads"]
    key_heads = config.get("num_key_value_heads", heads)
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_head_count_kv(key_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(_rope(config).get("rope_theta") or config.get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if writer.arch == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])
    add_byte_pairs(writer, folder, config["vocab_size"])

    rename = _renamer(MODEL_ARCH.LLAMA, config)
    for name, weights in _with_plain_feed_forward(_read(folder)):
        if ".q_proj." in name or ".k_proj." in name:
            # Positions rotate a head's two halves in Hugging Face's layout, and neighbouring pairs in llama.cpp's.
            halves = weights.reshape(-1, 2, head_size // 2, *weights.shape[1:])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        if weights.ndim == 2 and weights.shape[1] % _Q8_BLOCK == 0:
            packed = quantize(weights, GGMLQuantizationType.Q8_0)
            writer.add_tensor(rename(name), packed, raw_dtype=GGMLQuantizationType.Q8_0)
        else:
            writer.add_tensor(rename(name), weights)


def _with_plain_feed_forward(tensors: Tensors) -> Tensors:
    """Granite 4 keeps two of the layer's three matrices in one."""
    for name, weights in tensors:
        if "shared_mlp.input_linear" in name:
            for part, half in zip(("gate_proj", "up_proj"), np.split(weights, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", f"mlp.{part}"), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights


def _fill_encoder(writer: GGUFWriter, folder: Path, config: Json) -> None:
    pooling = _optional_json(folder / "1_Pooling/config.json")
    by_first_token = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"
    # A sentence model is trained on shorter texts than its positions allow, and is worse beyond them.
    trained_length = _optional_json(folder / "sentence_bert_config.json").get("max_seq_length")
    length = trained_length or config["max_position_embeddings"]
    writer.add_context_length(length)
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(PoolingType.CLS if by_first_token else PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])
    add_word_pieces(writer, folder, config["vocab_size"])

    rename = _renamer(MODEL_ARCH.BERT, config)
    for name, weights in _read(folder):
        name = name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
        if name.startswith(("embeddings.", "encoder.")):
            writer.add_tensor(rename(name), weights[:length] if "position_embeddings" in name else weights)


def _optional_json(path: Path) -> Json:
    return read_json(path) if path.exists() else {}


def _renamer(architecture: MODEL_ARCH, config: Json) -> Callable[[str], str]:
    names = get_tensor_name_map(architecture, config["num_hidden_layers"])

    def rename(name: str) -> str:
        if renamed := names.get_name(name, try_suffixes=(".weight", ".bias")):
            return renamed
        raise Unsupported(f"the tensor {name}")

    return rename


def _read(folder: Path) -> Tensors:
    """The weights, one tensor at a time, as 32-bit floats."""
    files = sorted(folder.glob("model*.safetensors"))
    if not files:
        raise Unsupported("weights in any form but model.safetensors")
    for file in files:
        for name, tensor in SafetensorsLocal(file).tensors.items():
            if tensor.dtype in _NUMBER_TYPES:  # The rest are counters, such as BERT's position_ids.
                numbers = np.asarray(tensor.mmap_bytes()).view(_NUMBER_TYPES[tensor.dtype]).reshape(tensor.shape)
                if tensor.dtype == "BF16":  # numpy lacks the type, which is the upper half of a float.
                    numbers = np.left_shift(numbers, 16, dtype=np.uint32).view(np.float32)
                yield name, numbers.astype(np.float32, copy=False)


_FAMILIES = {
    "llama": ("llama", _fill_decoder),
    "granite": ("granite", _fill_decoder),
    "granitemoehybrid": ("granite", _fill_decoder),
    "bert": ("bert", _fill_encoder),
}
