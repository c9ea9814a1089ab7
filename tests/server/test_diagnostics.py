import pytest
from lsprotocol import types

from tests.server.editor import codes, covered
from tests.server.sources import (
    CLIP,
    FIXED_CLIP,
    FSDP_LAUNCHER,
    IMPORTS,
    LAUNCHER,
    REPLICATES,
    SAVES_ON_MAIN,
    TRAIN,
    WRAPS,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_unsaved_text_on_open_and_change(editor):
    editor.write("train.py", "print('saved')\n")
    [found] = await editor.open("train.py", TRAIN)
    assert (found.code, found.source, found.severity) == ("FSDP408", "fsdplint", types.DiagnosticSeverity.Error)
    assert covered(TRAIN, found.range) == CLIP
    assert await editor.change("train.py", TRAIN.replace(CLIP, FIXED_CLIP)) == []


@pytest.mark.parametrize("name", ["new.py", "untitled:Untitled-1"])
async def test_text_that_was_never_saved_is_checked_until_it_is_closed(editor, name):
    assert codes(await editor.open(name, TRAIN)) == ["FSDP408"]
    editor.close(name)
    await editor.shows(name)


async def test_related_location_in_another_file(editor):
    editor.write("models.py", WRAPS)
    [found] = await editor.open("train.py", IMPORTS)
    [wrap] = [note.location for note in found.related_information if note.location.uri == editor.uri("models.py")]
    assert covered(WRAPS, wrap.range) == "FSDP(torch.nn.Linear(8, 8))"


async def test_imported_file_changes_in_the_editor_or_on_disk(editor):
    editor.write("models.py", WRAPS)
    await editor.open("train.py", IMPORTS)
    await editor.open("models.py", REPLICATES)
    await editor.shows("train.py")
    editor.close("models.py")
    await editor.shows("train.py", "FSDP408")
    editor.write("models.py", REPLICATES)
    await editor.shows("train.py")


async def test_finding_in_a_closed_file_that_the_open_one_leads_to(editor):
    editor.write("steps.py", f"import torch\n\ndef clip(model):\n    {CLIP}\n")
    await editor.open("train.py", TRAIN.replace(CLIP, "from steps import clip\nclip(model)"))
    await editor.shows("steps.py", "FSDP408")
    editor.close("train.py")
    await editor.shows("steps.py")


async def test_config_changes(editor):
    editor.write("run.sh", "accelerate launch --config_file launcher.yaml train.py\n")
    editor.write("launcher.yaml", LAUNCHER)
    editor.write("train.py", SAVES_ON_MAIN)
    assert await editor.open("train.py", SAVES_ON_MAIN) == []
    editor.write("launcher.yaml", FSDP_LAUNCHER)
    event = types.FileEvent(editor.uri("launcher.yaml"), types.FileChangeType.Changed)
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
    await editor.shows("train.py", "FSDP201")

    misspelt = FSDP_LAUNCHER + "  fsdp_use_orig_param: true\n"
    [found] = await editor.open("launcher.yaml", misspelt)
    assert (found.code, covered(misspelt, found.range)) == ("FSDP501", "fsdp_use_orig_param")
    assert codes(await editor.change("launcher.yaml", misspelt + '  half: "typed')) == ["FSDP501"]
    await editor.shows("train.py", "FSDP201")
    await editor.change("launcher.yaml", LAUNCHER)
    await editor.shows("train.py")


async def test_settings_change_and_bad_ones_leave_the_last_good_in_force(editor):
    await editor.open("train.py", TRAIN)
    editor.write("pyproject.toml", '[tool.fsdplint]\nignore = ["FSDP408"]\n')
    await editor.shows("train.py")
    editor.write("pyproject.toml", "[tool.fsdplint]\nignroe = []\n")
    assert await editor.change("train.py", TRAIN + "\n") == []
    assert await editor.change("train.py", TRAIN + "\n\n") == []
    [message] = editor.client.messages
    assert "ignroe" in message.message


async def test_excluded_file(editor):
    editor.write("pyproject.toml", '[tool.fsdplint]\nexclude = ["train.py"]\n')
    assert await editor.open("train.py", TRAIN) == []


@pytest.mark.parametrize(
    "half", ["x = foo(", "def ", "'''", "    if", "\0", "x = " + "(" * 5000], ids=lambda t: ascii(t[:9])
)
async def test_half_typed_line_keeps_the_findings_on_their_code(editor, half):
    await editor.open("train.py", TRAIN)
    text = TRAIN.replace("model = ", f"{half}\n\nmodel = ")
    [found] = await editor.change("train.py", text)
    assert (found.code, covered(text, found.range)) == ("FSDP408", CLIP)
    assert await editor.actions("train.py", found.range) == []
    assert await editor.change("train.py", TRAIN.replace(CLIP, FIXED_CLIP)) == []


async def test_half_typed_import_keeps_the_importers_findings(editor):
    await editor.open("models.py", WRAPS)
    await editor.open("train.py", IMPORTS)
    await editor.change("models.py", WRAPS + "def other(")
    assert codes(await editor.change("train.py", IMPORTS + "\n")) == ["FSDP408"]


async def test_file_that_never_parsed_says_so(editor):
    assert codes(await editor.open("train.py", "def broken(:\n")) == ["FSDP001"]


async def test_a_burst_of_keystrokes_ends_on_the_last(editor):
    await editor.open("train.py", TRAIN)
    for end in range(len(TRAIN)):
        editor.type("train.py", TRAIN[:end])
    editor.type("train.py", "\n" + TRAIN)
    # An answer comes only after the findings for all earlier changes.
    await editor.hover("train.py", types.Position(0, 0))
    [found] = await editor.published("train.py")
    assert covered("\n" + TRAIN, found.range) == CLIP
