"""The examples do what their README shows, when its commands are typed into a shell."""

import os
import shutil

import pytest

from support import commands, examples


@pytest.mark.parametrize("language", ["Python", "Node.js", "Go"])
def test_an_example_answers_as_its_readme_shows(functions, language, tmp_path):
    folder = shutil.copytree(examples.FOLDER, tmp_path / "examples")
    environment = os.environ | {
        "BULKHEAD_HOME": str(functions.home),
        "PATH": f"{functions.binary.parent}:{os.environ['PATH']}",
    }
    steps = examples.transcript(language)
    assert sum('"calls"' in shown for _, shown in steps) == 2
    for command, shown in steps:
        shell = ["sh", "-c", command]
        result = commands.run(shell, timeout=examples.BUILD_TIMEOUT, cwd=folder, env=environment)
        printed = result.checked()
        if shown:
            assert printed.strip() == shown.strip(), command
