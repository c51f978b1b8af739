import numpy as np
import pytest
from harness import assert_op_refused, assert_refused, check_op, op_model, random


def strings(*values):
    return np.array(values, object)


@pytest.mark.parametrize("delimiter", ["", ",", ", "])
@pytest.mark.parametrize("limit", [None, 0, 1])
def test_split_agrees_with_python(delimiter, limit):
    texts = ["", " a,, b\tc\u3000d ", ",", "é, ü"]
    pieces = [text.split(delimiter or None, -1 if limit is None else limit) for text in texts]
    width = max(map(len, pieces))
    padded = strings(*(row + [""] * (width - len(row)) for row in pieces))
    expected = (padded, np.int64([len(row) for row in pieces]))
    check_op("StringSplit", [strings(*texts)], expected, delimiter=delimiter, maxsplit=limit)


def test_concat_broadcasts_dynamic_sizes():
    a, b = strings(["a"], ["b"]), strings("x", "", "z")
    check_op("StringConcat", [a, b], a + b, dynamic=True)


def test_normalizer_knows_case_beyond_ascii():
    x = strings("École", "ÜBER", "Привет", "ⓐ𐐨")
    arguments = {"stopwords": ["über"], "case_change_action": "UPPER", "dynamic": True}
    check_op("StringNormalizer", [x], strings("ÉCOLE", "ПРИВЕТ", "Ⓐ𐐀"), **arguments)
    assert_op_refused("StringNormalizer", [x], "tr_TR", locale="tr_TR")


def test_patterns_match_whole_strings():
    x = strings("ab", "abc", "", "λ")
    check_op("RegexFullMatch", [x], np.array([1, 0, 1, 1], bool), pattern=r"a|ab|\p{Greek}*")
    assert_refused(op_model("RegexFullMatch", [x], pattern=r"(a)\1")[0], "is not valid")


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "rule",
    [
        {"tokenexp": "[a-z]+|[a-z]+é", "mincharnum": 2},
        {"tokenexp": ".", "mincharnum": 1},
        {"separators": [" ", ",+"], "mincharnum": 2},
        {"separators": [""], "mincharnum": 1},
    ],
)
def test_tokenizer(mark, rule):
    x = strings("ab  c,,dé,f gh", "", "é xyz")
    check_op("Tokenizer", [x], domain="com.microsoft", mark=mark, pad_value="#", **rule)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize("shortest", [1, 2])
def test_ngrams_of_strings(mode, shortest):
    x = strings(*"abcd")[random(3, 20, dtype=int, low=0, high=4)]
    pool = {"pool_strings": list("ab" + "abca" + "abc"), "ngram_counts": [0, 2, 6]}
    pool |= {"ngram_indexes": [4, 0, 1, 3, 2], "weights": [1.0, 2.0, 3.0, 4.0, 5.0]}
    lengths = {"min_gram_length": shortest, "max_gram_length": 3, "max_skip_count": 2}
    check_op("TfIdfVectorizer", [x], mode=mode, dynamic=True, **pool, **lengths)
