from typing import Literal

import pytest
from pydantic import PositiveInt

from orchestrator.schema.base import Model
from orchestrator.schema.errors import InputError
from orchestrator.workspace.yaml.document import MAX_FILE_BYTES, read_document
from orchestrator.workspace.yaml.validation import validated


class Part(Model):
    name: str
    size_bytes: PositiveInt = 1
    rate: float | None = None
    kind: Literal["cache", "dram"] = "cache"
    shared: bool = False


class Board(Model):
    parts: tuple[Part, ...] = ()
    notes: dict[str, str] | None = None


TEXT = "# 라즈베리\nparts:\n  - name: L1\n    size_bytes: 64\nnotes:\n  a: b\n"
BOARD = Board(parts=(Part(name="L1", size_bytes=64),), notes={"a": "b"})


@pytest.fixture
def parse(write):
    return lambda content: validated(read_document(write("board.yaml", content)), Board)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_editors_encoding_and_line_ends_give_the_same_model(parse, encoding, newline):
    assert parse(TEXT.replace("\n", newline).encode(encoding)) == BOARD


@pytest.mark.parametrize(
    "text",
    [
        "parts:\n\t-\tname:\tL1\n\t\tsize_bytes: 64\t\nnotes:\n\ta: b\n",
        "parts:\n\t- name: L1\n\t  size_bytes: 64\nnotes:\n  a: b\n",
        TEXT.replace(" ", "\xa0"),
        f"```yaml\n{TEXT}```\n",
        "---\nPARTS: [{Name: L1, Size-Bytes: '64', KIND: Cache}]\nnotes: {a: b}\n...\n",
        TEXT.replace("name", "\uff4eame").replace("64", "64\n    kind: \uff43ache"),
        "x-base: &b {name: L2, size_bytes: 6.4e1}\nparts: [{<<: *b, name: L1}]\nnotes: {a: b}",
    ],
)
def test_tabs_letter_case_quotes_and_merges_give_the_same_model(parse, text):
    assert parse(text.encode()) == BOARD


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('"a,\u3000b:\xa0c"', "a,\u3000b:\xa0c"),
        ("'x -\u3000y'", "x -\u3000y"),
        ("注意:\u3000a,\u3000b", "注意:\u3000a,\u3000b"),
        ("|\n    all:\n    \tcc a.c\n", "all:\n\tcc a.c\n"),
        ("|\n    \tfirst\n    \u3000second\n", "\tfirst\n\u3000second\n"),
        ('"a\n```\n    b"', "a ``` b"),
    ],
)
def test_valid_yaml_is_read_as_it_stands(parse, written, meant):
    assert parse(f"notes:\n  a: {written}\n".encode()).notes == {"a": meant}


@pytest.mark.parametrize(
    "text",
    [
        "notes:\n\xa0\xa0a: b\n\xa0\xa0c: d\n",
        "notes:\n  a:\u3000b\n  c:\u3000d\n",
        "notes: {a: b,\xa0c: d}",
        'notes:\n  a: \xa0"b"\n  c: d',
    ],
)
def test_a_pasted_space_that_stands_for_structure_is_a_plain_one(parse, text):
    assert parse(text.encode()).notes == {"a": "b", "c": "d"}


@pytest.mark.parametrize("indentation", ["\t", "\xa0\xa0"])
def test_repairs_leave_quoted_text_alone(parse, indentation):
    assert parse(f'notes:\n{indentation}a: "b,\u3000c"'.encode()).notes == {"a": "b,\u3000c"}


@pytest.mark.parametrize("name", ["no", "01", "1e3", "null", "12:30", "2025-01-31", "라즈베리"])
def test_names_stay_text(parse, name):
    board = parse(f"parts:\n- name: {name}\nnotes:\n  {name}: {name}\n")
    assert (board.parts[0].name, board.notes) == (name, {name: name})


def test_numbers_are_read_as_people_mean_them(parse):
    [part] = parse("parts: [{name: a, size_bytes: 010, rate: 1e9, shared: Yes}]").parts
    assert (part.size_bytes, part.rate, part.shared) == (10, 1e9, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("parts:\n- name: a\n  sise_bytes: 1", r":3: sise_bytes: .*Did you mean 'size_bytes'"),
        ("parts:\n- name: a\n  kind: drum", r":3: kind: .*Did you mean 'dram'"),
        ("parts:\n- name: a\n  name: b", r":3: .*twice, first on line 2"),
        ("parts:\n- name: a\n  NAME: b", r":3: .*twice, first on line 2"),
        ("parts:\n- name: a\n- rate: 1", r":3: .*'name' is missing"),
        ("parts:\n- name: a\n  size_bytes: 0", r":3: size_bytes: .*greater than 0"),
        ("parts:\n- name: a\n  size_bytes: 1.5", r":3: .*whole number"),
        ("parts:\n- name: a\n  rate: nan", r":3: .*Give a number"),
        ("parts:\n- name: a\n  rate: true", r":3: .*Give a number"),
        ("parts:\n- name: a\n  rate: 1,5", r":3: .*Give a number"),
        ("parts:\n- name: a\n  shared: perhaps", r":3: shared: .*Give true or false"),
        ("parts:\n- name: a\n  kind: [dram]", r":3: kind: found a list. Give cache, or dram"),
        ("parts:\n- name: [a]", r":2: name: found a list. Give text"),
        ("parts:\n- name:", r":2: name: found nothing. Give text"),
        ("parts:\n  name: a", r":1: parts: found a map. Give a list"),
        ("parts: []\nnotes: [a]", r":2: notes: found a list. Give a map"),
        ('notes: {a: "\\ud83d"}', r":1: not valid YAML"),
        ('notes: {a: "\\UFFFFFFFF"}', r":1: not valid YAML"),
        ('notes: {a: "\\U00110000"}', r":1: not valid YAML"),
        ("parts: [{name:a}]", r":1: name: no space follows the colon"),
        ("parts: [{name: ${A}}]", r":1: .*put quotes around"),
        ("parts: [{name: \u201ca\u201d}]", r":1: .*curly quotes"),
        ("parts: [\n  {name: a},\n", r":2: not valid YAML"),
        ("parts: !!python/object/apply:os.getcwd []", r":1: .*tags are not read"),
        ("parts: &loop [*loop]", r":1: .*no &anchor"),
        ("parts: []\n---\nparts: []", r":3: a second document"),
        ("# nothing\n", r":1: the file is empty"),
        ("notes:\n  a: \x1b[31m", r":2: control character U\+001B"),
        ("notes:\n  a:\n\tb: c", r":3: tabs and spaces are mixed"),
        (b"notes:\n  a: caf\xe9", r":2: this is not UTF-8"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(parse, text, message):
    with pytest.raises(InputError, match=r"board\.yaml" + message):
        parse(text)


def test_a_cut_utf16_file_is_refused(parse):
    with pytest.raises(InputError, match=r"board\.yaml: this is not utf-16"):
        parse(TEXT.encode("utf-16")[:-1])


def test_a_missing_file_gets_its_neighbour_suggested(write):
    with pytest.raises(InputError, match=r"Did you mean 'lab\.yaml'"):
        read_document(write("lab.yaml", "a: b").with_suffix(".yml"))


def test_size_nesting_and_alias_expansion_have_limits(parse):
    doubling = "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))
    for text, message in [
        ("#" * (MAX_FILE_BYTES + 1), "limit of 1 MiB"),
        ("parts: " + "[" * 50_000, "limit of 32 levels"),
        ("x-0: &a0 [a]\n" + doubling, "aliases expanded"),
        (f"x-0: &a0 {'a' * 100_000}\n" + doubling, "aliases expanded"),
    ]:
        with pytest.raises(InputError, match=message):
            parse(text)
