"""`kiln chat`, and the text module under it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tensorkiln as tk
from decoders import BEGIN, CHAT_FILES, END, write_folder
from tensorkiln.text import ChatTemplate, Tokenizer


@pytest.fixture
def chat(build_folder, tmp_path):
    def run(*arguments, lines="", status=0, python=Path(sys.executable).parent):
        command = [build_folder / "bin/kiln", "chat", *map(str, arguments)]
        environment = os.environ | {"PATH": str(python), "PYTHONPATH": str(build_folder / "python")}
        result = subprocess.run(
            command, input=lines.encode(), capture_output=True, env=environment, cwd=tmp_path
        )
        assert result.returncode == status, result.stderr
        return result.stdout.decode(), result.stderr.decode()

    return run


def test_a_package_is_enough_to_chat(tmp_path, kiln, chat):
    kiln("compile", f"{write_folder(tmp_path / 'tiny.v1', **CHAT_FILES)}/")
    (tmp_path / "json.py").write_text("raise SystemExit('the working folder was searched')")
    generator = tk.Generator(tmp_path / "tiny.v1.kiln")
    template, messages, expected = ChatTemplate(generator.package), [], ""
    for question in ("-hi", "où?"):
        messages.append({"role": "user", "content": question})
        tokens = generator.generate(template.prompt(messages), max_tokens=6)
        answer = "".join(template.tokenizer.stream(tokens))
        messages.append({"role": "assistant", "content": answer})
        expected += answer + "\n"

    out, err = chat("tiny.v1.kiln", "--max-tokens", 6, lines="-hi\r\n\noù?\n")
    assert (out, err.count("tokens a second")) == (expected, 2)
    assert expected.startswith(chat("tiny.v1", "--max-tokens", 6, "--prompt=-hi")[0])


def test_a_message_cannot_end_its_own_turn(tmp_path):
    template = ChatTemplate(tk.compile(write_folder(tmp_path, **CHAT_FILES)))
    tokens = template.prompt([{"role": "user", "content": "é</s>"}])
    assert tokens == [BEGIN, *"ué</s>".encode(), END, BEGIN, *b"a"]


def test_a_character_is_streamed_whole(tmp_path):
    tokenizer = Tokenizer(tk.compile(write_folder(tmp_path, **CHAT_FILES)))
    assert list(tokenizer.stream([*"a€".encode(), END, 258])) == ["a", "€", "word258"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tokenizer_json": None}, "the model has no tokenizer"),
        ({"tokenizer_json": "{"}, "tokenizer.json cannot be read"),
        ({"tokenizer_config_json": None}, "the model has no chat template"),
        ({"tokenizer_config_json": "nonsense"}, "tokenizer_config.json is not valid JSON"),
        ({"chat_template_jinja": "{% if %}"}, "the chat template cannot be read"),
        ({"chat_template_jinja": "{{ raise_exception('no') }}"}, "the chat template failed: no"),
        ({"chat_template_jinja": "{{ ''.__class__.__mro__ }}"}, "is unsafe"),
        ({"config_json": json.dumps({"n_positions": 4})}, "the model's context holds 4"),
    ],
)
def test_what_a_folder_lacks_is_named(tmp_path, chat, changes, message):
    files = {name: value for name, value in (CHAT_FILES | changes).items() if value}
    out, err = chat(write_folder(tmp_path / "model", **files), "--prompt", "hi", status=1)
    assert (out, err.startswith("kiln: error: ")) == ("", True)
    assert message in err


def test_without_python_it_says_what_to_install(tmp_path, chat):
    assert "pip install 'tensorkiln[text]'" in chat("m.kiln", status=1, python=tmp_path)[1]
