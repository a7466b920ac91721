"""What most plugins need, in one place. The other modules of `duscode` are public too, except `_kernel`."""

from duscode._kernel.cli import execute
from duscode._kernel.context import estimate_tokens
from duscode._kernel.engine import Engine, open_engine
from duscode._kernel.gate import admit, decide
from duscode._kernel.inbox import Letter, MessageLeft
from duscode._kernel.log import Header, Log, find_session, newest_first, read_header
from duscode._kernel.methods import Connection
from duscode._kernel.output import Capture
from duscode._kernel.process import MARK, Launch, Process, end_marked
from duscode._kernel.redaction import MASK
from duscode._kernel.scopes import Checkout, Project, Scope
from duscode._kernel.session import Session
from duscode._kernel.settings import Convenience, CoreSettings, Group, Settings
from duscode._kernel.task import Task
from duscode.commands import Command, Flag, Output, Takes
from duscode.effects import (
    Act,
    Allow,
    Confirm,
    Decision,
    Deny,
    Effect,
    Reach,
    Read,
    Rule,
    Run,
    Unknown,
    Verdict,
    Write,
)
from duscode.errors import DusError, UsageError, suggest
from duscode.events import Answer, Asked, Event, Finding, Option
from duscode.hooks import Continue, Habit, Health, Hold, Offer, Route, Secret, Section, Service, Stop, hook
from duscode.messages import Attachment, Image, Note, Reply, Result, ToolCall, Usage, User
from duscode.providers import Model, Provider, ProviderError, Request, Sink
from duscode.terminal import UI, Start, Terminal
from duscode.tools import Args, Call, ChangeArgs, Deferred, Tool, ToolError
from duscode.views import Action, Card, Checklist, Record, Table, Text, View

__all__ = [
    "MARK",
    "MASK",
    "UI",
    "Act",
    "Action",
    "Allow",
    "Answer",
    "Args",
    "Asked",
    "Attachment",
    "Call",
    "Capture",
    "Card",
    "ChangeArgs",
    "Checklist",
    "Checkout",
    "Command",
    "Confirm",
    "Connection",
    "Continue",
    "Convenience",
    "CoreSettings",
    "Decision",
    "Deferred",
    "Deny",
    "DusError",
    "Effect",
    "Engine",
    "Event",
    "Finding",
    "Flag",
    "Group",
    "Habit",
    "Header",
    "Health",
    "Hold",
    "Image",
    "Launch",
    "Letter",
    "Log",
    "MessageLeft",
    "Model",
    "Note",
    "Offer",
    "Option",
    "Output",
    "Process",
    "Project",
    "Provider",
    "ProviderError",
    "Reach",
    "Read",
    "Record",
    "Reply",
    "Request",
    "Result",
    "Route",
    "Rule",
    "Run",
    "Scope",
    "Secret",
    "Section",
    "Service",
    "Session",
    "Settings",
    "Sink",
    "Start",
    "Stop",
    "Table",
    "Takes",
    "Task",
    "Terminal",
    "Text",
    "Tool",
    "ToolCall",
    "ToolError",
    "Unknown",
    "Usage",
    "UsageError",
    "User",
    "Verdict",
    "View",
    "Write",
    "admit",
    "decide",
    "end_marked",
    "estimate_tokens",
    "execute",
    "find_session",
    "hook",
    "newest_first",
    "open_engine",
    "read_header",
    "suggest",
]  # fmt: skip
