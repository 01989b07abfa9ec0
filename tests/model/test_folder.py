import json

import pytest

from turnrail.model.folder import Folder

NAMED = {"default": "chat", "rag": "documents", "tool_use": "tools"}
LISTED = [{"name": name, "template": text} for name, text in NAMED.items()]
TOOL_FILE = "additional_chat_templates/tool_use.jinja"


def read(path, stated, files):
    files = files | {"config.json": "{}", "tokenizer_config.json": json.dumps({"chat_template": stated})}
    for name, text in files.items():
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text(text)
    return Folder.read(path)


@pytest.mark.parametrize(
    ("stated", "files", "templates"),
    [
        ("chat", {}, ("chat", "")),
        (LISTED, {}, ("chat", "tools")),
        (NAMED, {}, ("chat", "tools")),
        (LISTED[2:], {}, ("tools", "tools")),
        (None, {"chat_template.json": json.dumps({"chat_template": LISTED})}, ("chat", "tools")),
        (None, {"chat_template.jinja": "saved", TOOL_FILE: "saved tools"}, ("saved", "saved tools")),
        (LISTED, {"chat_template.jinja": "saved"}, ("saved", "")),
        (LISTED, {TOOL_FILE: "saved tools"}, ("chat", "saved tools")),
        ([7, {"name": [], "template": "x"}, {"name": "default", "template": 7}], {}, ("", "")),
    ],
)
def test_the_template_for_tools_is_found_wherever_makers_keep_it(tmp_path, stated, files, templates):
    folder = read(tmp_path, stated, files)
    assert (folder.template, folder.tool_template, folder.template_given) == (*templates, False)


def test_a_given_template_replaces_both(tmp_path):
    folder = read(tmp_path, LISTED, {}).with_template("mine")
    assert (folder.template, folder.tool_template, folder.template_given) == ("mine", "", True)
