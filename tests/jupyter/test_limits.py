"""Input past a limit, and folders that cannot be used."""

import os
import shutil
import subprocess

import pytest


@pytest.mark.parametrize("code", ["-" * 20_000 + "1", "1" + "+1" * 200_000], ids=["signs", "terms"])
def test_an_endless_expression_is_refused(shared_kernel, code):
    assert "10000 tokens" in shared_kernel.execute(code).text
    assert shared_kernel.request("is_complete_request", code=code).reply["status"] == "invalid"
    assert shared_kernel.execute("1 + 1").text.strip() == "2"


def test_a_deleted_work_folder_is_made_again(start_kernel, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    kernel = start_kernel(env={"TMPDIR": str(temporary)})
    kernel.execute("let kept = 41;")
    for folder in temporary.iterdir():
        shutil.rmtree(folder, ignore_errors=True)
    assert kernel.execute("kept + 1").text.strip() == "42"


def test_a_folder_that_cannot_be_written_is_named(start_kernel, binary, tmp_path):
    (blocked := tmp_path / "blocked").write_text("a file, so that even root cannot write in it")
    environment = {"TMPDIR": str(blocked)}
    assert f"Cannot write to {blocked}" in start_kernel(env=environment).execute("1").text
    doctor = subprocess.run(
        [binary, "doctor"], env=os.environ | environment, capture_output=True, text=True
    )
    assert f"Cannot write to {blocked}" in doctor.stdout


def test_a_closed_pipe_is_no_panic(binary):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([binary, "install"], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, "")
