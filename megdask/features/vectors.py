"""Word vectors in GloVe or word2vec text form, streamed for just the words that are needed."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from megdask.errors import InputError, listing


def read_vectors(path: Path, bags: list[list[str]]) -> dict[str, np.ndarray]:
    """Each word's vector. Models and sweep combinations with the same words share one pass."""
    words = frozenset(word for bag in bags for word in bag)
    if not path.is_file():
        raise InputError(f"The word vectors {path} do not exist. Check the path.")
    vectors = _scan(path, path.stat().st_mtime_ns, words)
    if missing := sorted(words - set(vectors)):
        raise InputError(
            f"{path} has no vector for {listing(missing)}. Words must match in spelling and case, and the "
            "file must be plain text with a word and its numbers on each line."
        )
    sizes = {len(vector): word for word, vector in vectors.items()}
    if len(sizes) > 1:
        found = ", ".join(f"{word!r} has {size}" for size, word in sizes.items())
        raise InputError(f"The vectors in {path} differ in length: {found}. Copy the file again.")
    return vectors


def mean_vectors(bags: list[list[str]], vectors: dict[str, np.ndarray]) -> np.ndarray:
    """Each bag's mean vector. An empty bag stands as the mean of the distinct words in the others."""
    distinct = sorted({word for bag in bags for word in bag})
    return np.array([np.mean([vectors[word] for word in bag or distinct], axis=0) for bag in bags])


@lru_cache(8)
def _scan(path: Path, _modified: int, words: frozenset[str]) -> dict[str, np.ndarray]:
    wanted, vectors = {word.encode(): word for word in words}, {}
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            word = line[: line.find(b" ")]
            if word in wanted and not (number == 1 and _is_header(line)):
                vectors[wanted.pop(word)] = _numbers(line, f"{path}, line {number}")
            if not wanted:
                break
    return vectors


def _is_header(line: bytes) -> bool:
    """word2vec starts with the numbers of words and of dimensions."""
    return [cell.isdigit() for cell in line.split()] == [True, True]


def _numbers(line: bytes, where: str) -> np.ndarray:
    try:
        return np.asarray_chkfinite(line.split()[1:], float)
    except ValueError:
        raise InputError(f"{where} is not a word and finite numbers. Use the vectors' text form.") from None
