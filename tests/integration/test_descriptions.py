"""The form of data/descriptions.json, the shipped dictionary of kernel functions."""

import json
import re
from collections import Counter

import pytest

from harness import ROOT

MIN_ENTRIES = 600
MIN_WORDS = 6
MAX_CHARACTERS = 110


@pytest.fixture(scope="module")
def text():
    return (ROOT / "data/descriptions.json").read_text(encoding="ascii")


@pytest.fixture(scope="module")
def entries(text):
    return json.loads(text)


def words(text):
    return re.findall(r"[a-z0-9]+", text.lower())


def repeated(items, times=2):
    return [item for item, count in Counter(items).items() if count >= times]


def test_there_are_enough_entries(entries):
    assert len(entries) >= MIN_ENTRIES


def test_entries_are_sorted_and_one_to_a_line(text, entries):
    first, *lines, last = text.splitlines()
    assert (first, last) == ("{", "}")
    assert [list(json.loads("{" + line.rstrip(",") + "}")) for line in lines] == [[name] for name in sorted(entries)]


def test_no_function_is_listed_twice(text):
    assert repeated(name for name, _ in json.loads(text, object_pairs_hook=list)) == []


def test_names_are_in_the_form_that_lookups_use(entries):
    """A lookup drops compiler suffixes, and turns every wrapper of a system call into __x64_sys_NAME."""
    wrapper = re.compile(r"__pfx_|__cfi_|__x64_compat_|(__(ia32|x32|arm64|se|do)_)?(compat_)?sys_")
    assert [name for name in entries if not name.isidentifier() or wrapper.match(name)] == []


def test_an_entry_has_a_description_and_a_category(entries):
    assert [name for name, entry in entries.items() if list(entry) != ["description", "category"]] == []


def test_the_categories_are_those_of_the_client(entries):
    known = re.findall(r'\[CATEGORY_\w+\] = \{ "(\w+)"', (ROOT / "client/dictionary/category.c").read_text())
    assert {entry["category"] for entry in entries.values()} == set(known) - {"other", "user"}


def test_a_description_is_one_short_sentence(entries):
    for name, entry in entries.items():
        sentence = entry["description"]
        assert re.fullmatch(r"[A-Z][ -~]*[^ .]\.", sentence) and not re.search(r"[.!?] +[A-Z]", sentence), name
        assert len(sentence.split()) >= MIN_WORDS and len(sentence) <= MAX_CHARACTERS, name


def test_no_sentence_is_used_twice(entries):
    assert repeated(" ".join(words(entry["description"])) for entry in entries.values()) == []


def test_sentences_follow_no_template(entries):
    sentences = [words(entry["description"]) for entry in entries.values()]
    assert repeated((" ".join(sentence[:5]) for sentence in sentences), times=4) == []
    assert repeated((" ".join(sentence[-5:]) for sentence in sentences), times=4) == []


def test_a_description_says_more_than_the_name(entries):
    for name, entry in entries.items():
        assert len(set(words(entry["description"])) - set(words(name))) >= MIN_WORDS, name
