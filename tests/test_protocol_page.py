"""The protocol's page names everything that the kernel's protocol has."""

import re

from duscode import events
from duscode._kernel.methods import METHODS
from duscode._kernel.overview import SessionChanged
from duscode.api import MessageLeft
from tests.support import ROOT

ROWS = [set(re.findall(r"`([\w./]+)`", row)) for row in (ROOT / "docs/protocol.md").read_text().splitlines()]


def undocumented(name, model):
    fields = set(model.model_fields) - {"type", "session", "seq"}
    return [] if any({name, *fields} <= row for row in ROWS) else [name]


def test_every_method_and_event_is_described_with_its_fields():
    kinds = [kind for kind in vars(events).values() if isinstance(kind, type) and issubclass(kind, events.Event)]
    named = {kind.model_fields["type"].default: kind for kind in [*kinds, MessageLeft, SessionChanged]}
    named |= {method: model for method, (model, _) in METHODS.items()}
    assert [bad for name, model in named.items() if isinstance(name, str) for bad in undocumented(name, model)] == []
