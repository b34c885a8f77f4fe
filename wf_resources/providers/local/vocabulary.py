"""A Hugging Face tokenizer, written the way llama.cpp reads one."""

import json
from pathlib import Path

from gguf import GGUFWriter, SpecialVocab, TokenType

from wf_resources.values import Json

_GPT4_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_SPLITTERS = {(_GPT4_PATTERN, "ByteLevel"): "dbrx", ("Digits", "ByteLevel"): "smollm"}
"""llama.cpp knows each way of cutting text into words by the name of a model that uses it."""


class Unsupported(Exception):
    """Names the part of a model that cannot be converted."""


def read_json(path: Path) -> Json:
    return json.loads(path.read_bytes())


def add_byte_pairs(writer: GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    stages = (tokenizer["pre_tokenizer"] or {}).get("pretokenizers", [])
    splitter = _SPLITTERS.get(tuple(stage.get("pattern", {}).get("Regex", stage["type"]) for stage in stages))
    if not splitter or tokenizer["normalizer"] or tokenizer["model"].get("ignore_merges"):
        raise Unsupported("its kind of tokenizer")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    _add_tokens(writer, tokenizer["model"]["vocab"], tokenizer["added_tokens"], size)
    special = SpecialVocab(folder, load_merges=True, n_vocab=size)
    if not special.chat_template:
        raise Unsupported("a model with no chat template, which was not trained to follow instructions")
    special.add_to_gguf(writer, quiet=True)


def add_word_pieces(writer: GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    if tokenizer["model"].get("type") != "WordPiece" or not (tokenizer["normalizer"] or {}).get("lowercase"):
        raise Unsupported("a tokenizer other than uncased WordPiece")
    vocabulary = tokenizer["model"]["vocab"]
    # BERT marks the pieces that continue a word, and llama.cpp those that start one.
    pieces = {piece[2:] if piece.startswith("##") else f"▁{piece}": number for piece, number in vocabulary.items()}
    writer.add_tokenizer_model("bert")
    _add_tokens(writer, pieces, tokenizer["added_tokens"], size)
    writer.add_bos_token_id(vocabulary["[CLS]"])
    writer.add_sep_token_id(vocabulary["[SEP]"])
    writer.add_unk_token_id(vocabulary["[UNK]"])
    writer.add_pad_token_id(vocabulary["[PAD]"])


def _add_tokens(writer: GGUFWriter, vocabulary: dict[str, int], added: list[Json], size: int) -> None:
    tokens = [(f"[PAD{number}]", TokenType.UNUSED) for number in range(size)]
    for text, number in vocabulary.items():
        tokens[number] = text, TokenType.NORMAL
    for token in added:
        tokens[token["id"]] = token["content"], TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
