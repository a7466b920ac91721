import pytest

from duscode.testing import Ran, call

SHOP = """import os


def price(item):
    return item.cost


class Cart:
    limit = 10

    def total(self):
        return sum(self.items)

    def clear(self):
        self.items = []
"""


class Mate:
    """One session among several, with a script of its own."""

    def __init__(self, dus, title, **settings):
        self.dus, self.title, self.session = dus, title, dus.open(**settings)
        self.id, self.root, self._start = self.session.id, self.session.checkout.root, 0
        self.script = dus.scripts[title] = []

    def start(self, *steps, text=None):
        self.script[:] = steps
        self._start = len(self.dus.events)
        self.dus.request("session/send", session=self.id, text=text or self.title)

    @property
    def events(self):
        return [event for event in self.dus.events[self._start :] if event["session"] == self.id]

    def until(self, type, text=""):
        return self.dus.wait_for(lambda: [e for e in self.events if e["type"] == type and text in str(e)])[0]

    def finish(self):
        self.until("task.ended")
        return Ran(self.events)

    def run(self, *steps, text=None):
        self.start(*steps, text=text)
        return self.finish()

    def do(self, tool, /, **args):
        return self.run(call(tool, **args)).calls[-1]

    def edit(self, old, new, path="shop.py"):
        return self.do("edit_file", path=path, old_text=old, new_text=new)

    def write(self, path, content=""):
        return self.do("write_file", path=path, content=content)

    def command(self, line):
        return self.dus.request("command/run", session=self.id, line=line)

    def close(self):
        self.dus.request("session/detach", session=self.id)

    @property
    def notes(self):
        return "\n".join(message.text for message in self.session.log.context.messages if message.kind == "note")


@pytest.fixture
def dus(dus):
    dus.use("files", "shell", "modes", "guards", "worktrees", "workers", "team")
    dus.configure(mode="auto")
    dus.write("shop.py", SHOP)
    dus.commit()
    dus.scripts = {}

    def by_first_request(request):
        steps = dus.scripts.get(next(message.text for message in request.messages if message.kind == "user"))
        step = steps.pop(0) if steps else "Done."
        return step(request) if callable(step) else step

    dus.model.otherwise = by_first_request
    dus.mate = lambda title, **settings: Mate(dus, title, **settings)
    return dus


@pytest.fixture
def index(dus):
    dus.use("index")
    dus.configure(repoIndex={"map": False})


@pytest.fixture
def pair(dus):
    """Two sessions in worktrees, which have met."""
    mates = dus.mate("Billing page", worktree=True), dus.mate("Login form", worktree=True)
    for mate in mates:
        mate.run()
    return mates
