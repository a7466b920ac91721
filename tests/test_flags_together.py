from duscode.testing import call, reply


def test_a_relative_added_folder_counts_from_where_it_was_typed_also_in_a_worktree(dus):
    dus.use("headless", "chat", "worktrees", "modes", "guards", "shell", "files")
    dus.write("a.txt", "a")
    dus.commit()
    (extra := dus.root / "extra").mkdir()
    dus.server.script(reply(call("write_file", path=str(extra / "b.txt"), content="b")))
    done = dus.cli("run", "-w", "--add-dir", "../extra", "--mode", "workspace", "-m", "custom/m", "Go")
    assert done.returncode == 0, done.stderr
    assert (extra / "b.txt").read_text() == "b"
