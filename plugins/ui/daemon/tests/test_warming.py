import sys

from duscode.api import Deferred, hook
from duscode_daemon.warming import warm_up


def test_a_tool_that_cannot_load_keeps_neither_the_daemon_nor_the_others_from_warming(dus, monkeypatch):
    class Tools:
        @hook
        def tools(self):
            return [Deferred("first", "half_written"), Deferred("second", "without_tools")]

    (dus.root / "half_written.py").write_text("def broken(:")
    (dus.root / "without_tools.py").write_text("")
    monkeypatch.syspath_prepend(dus.root)
    dus.add(Tools())
    dus.do(warm_up, dus.engine)
    assert sys.modules.pop("without_tools")
    assert not dus.engine.sessions
