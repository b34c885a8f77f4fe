"""Ranks records by words. Texts are split here, so both databases get plain words and never a query language."""

import re
import unicodedata
from collections.abc import Iterator

import sqlalchemy as sa

from wf_resources.values import Json

_INDEXED_BYTES = 400_000
"""PostgreSQL's index of one record may take a megabyte."""
_QUERY_WORDS = 200

_ACCENTS = re.compile("[\u0300-\u036f]")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
_ASCII_WORD = re.compile("[a-z0-9]{1,100}")
# Python takes the vowel signs of Indic scripts, and the voicing marks of kana, for no part of a word.
_WORD = re.compile(r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0e7f\u3099\u309a]){1,100}")
_COMMON = re.compile(
    "a|an|and|are|as|at|be|by|can|did|do|does|for|from|has|have|how|i|if|in|is|it|me|my|of|on|or|our|s|t|"
    "that|the|this|to|was|we|were|what|when|where|which|who|why|with|you|your"
)

_SQLITE = sa.text("""
    SELECT r.id, -bm25(wf_store_words) FROM wf_store_words CROSS JOIN wf_store_records r ON r.id = wf_store_words.rowid
    WHERE wf_store_words MATCH :words AND r.store = :store
""")
# ts_rank does not know that a rare word tells more, so each word is weighted as BM25 does.
_POSTGRESQL = sa.text("""
    SELECT id, sum(rank * ln(1 + (total - found + 0.5) / (found + 0.5))) FROM (
        SELECT r.id, ts_rank(r.lexemes, query, 1) AS rank, count(*) OVER (PARTITION BY word) AS found
        FROM unnest(:words) word, plainto_tsquery('wf_words', word) query, wf_store_records r
        WHERE r.store = :store AND r.lexemes @@ query
    ) hits, (SELECT count(*) AS total FROM wf_store_records WHERE store = :store) size
    GROUP BY id
""")


def indexed_words(record: Json) -> str:
    words = " ".join(_words(" ".join(_texts(record))[:_INDEXED_BYTES]))
    return words.encode()[:_INDEXED_BYTES].decode(errors="ignore")


def word_scores(connection: sa.Connection, store: str, query: str) -> dict[int, float]:
    """By the id of each record that holds any of the words. Higher is better."""
    words = list(dict.fromkeys(_words(query)))
    words = ([word for word in words if not _COMMON.fullmatch(word)] or words)[:_QUERY_WORDS]
    if not words:
        return {}
    if connection.dialect.name == "sqlite":
        rows = connection.execute(_SQLITE, {"store": store, "words": " OR ".join(f'"{word}"' for word in words)})
    else:
        rows = connection.execute(_POSTGRESQL, {"store": store, "words": words})
    return {row_id: float(score) for row_id, score in rows}


def _words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    text = _UNSPACED.sub(_pairs, _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(text.casefold())


def _pairs(run: re.Match[str]) -> str:
    """Chinese, Japanese and Thai put no space between words, so each character and each pair counts as one."""
    return " " + "".join(f"{character} {run[0][at : at + 2]} " for at, character in enumerate(run[0]))


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
