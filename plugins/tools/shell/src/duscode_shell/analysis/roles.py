"""What each role of the program table means for the word that has it."""

import os
import re
from typing import TYPE_CHECKING

from duscode.api import Reach, Unknown
from duscode.programs import Deed
from duscode_shell.analysis import embedded, indirect, marks, ours, searching

if TYPE_CHECKING:
    from duscode_shell.analysis.invocation import Invocation

_QUIET_SETTING = re.compile(
    r"(user|color|advice|log|status|init|pull|column|grep|i18n|gc)\.[\w.]+|(commit|tag)\.gpgsign|diff\.(renames|noprefix)"
    r"|core\.(quotepath|autocrlf|filemode|abbrev|eol|safecrlf)|(core\.(pager|editor)|pager\.\w+)=(cat|true|false|)$",
    re.IGNORECASE,
)
_HOLDS_COMMAND = re.compile(r".*(pager|editor|command|cmd|external|fsmonitor|helper|textconv|clean|smudge|program)")
_REMOTE = re.compile(r"(?:[^/@:]+@)?([^/@:]+):(.*)")
_CHANGED_BY_REQUEST = {
    Deed.FORGE: ("api.github.com", "uploads.github.com", "gitlab.com", "api.bitbucket.org"),
    Deed.PAY: ("stripe.com", "paypal.com", "squareup.com", "adyen.com", "braintreegateway.com", "paddle.com"),
    Deed.DEPLOY: (
        "api.cloudflare.com", "api.vercel.com", "api.netlify.com", "api.heroku.com", "api.digitalocean.com",
        "api.render.com", "amazonaws.com", "googleapis.com", "management.azure.com",
    ),
}  # fmt: skip


def traits_of(call: "Invocation", role: str, word: str) -> set[str]:
    """The traits that a value gives its command."""
    match role:
        case "write" | "delete" | "download" | "change":
            return set() if word in ("-", "/dev/null", "/dev/stdout") else _changes(call)
        case "name":
            return set() if "lists" in call.traits else _changes(call)
        case "sed":
            files = embedded.sed_files(marks.shown(word.replace(marks.BELOW, "1")))
            if files is None or marks.is_unknown(word.replace(marks.BELOW, "")):
                return {"runs"}
            return _changes(call) if any(written for written, _ in files) else set()
        case "awk":
            return set() if embedded.awk_only_prints(marks.tame(word)) and not marks.is_unknown(word) else {"runs"}
        case "git-setting":
            forces = re.match(r"remote\..*\.(push=\+|mirror=true)", word) and "push" in call.traits
            return {"force_push"} if forces else set() if _QUIET_SETTING.match(word) else {"runs"}
        case "method":
            return {"fetches"} if word.upper() in ("GET", "HEAD", "OPTIONS") else {"sends"}
        case "data" | "upload":
            return {"has-data"}
        case "helper":
            return {"runs"}
        case "branch-or-path":
            return {"discard"} if _is_checked_out_path(call, word) else set()
        case "package":
            return {"rights"} if re.match(r"duscode\b", word) else set()
    return set()


def _is_checked_out_path(call: "Invocation", word: str) -> bool:
    after_dashes = "--" in call.argv and word in call.argv[call.argv.index("--") :]
    return after_dashes or bool(marks.WILD.search(word)) or os.path.lexists(os.path.join(call.folder, word))


def _changes(call: "Invocation") -> set[str]:
    return {"known"} if call.traits & {"reads", "wraps"} else set()


def apply(call: "Invocation", role: str, word: str) -> None:
    match role:
        case "read" | "patterns":
            call.file(word, "read")
            if role == "read" and "in-place" in call.traits:
                call.file(word, "write")
        case "glob" if not word.startswith("!") and "names-only" not in call.traits:
            call.file(os.path.join(marks.BELOW, os.path.basename(marks.tame(word))), "read")
        case "list" | "folder":
            call.found.file(word, "name", call.shell.folder if role == "folder" else call.folder, call.effect)
        case "write" | "download" | "change":
            call.file(word, "write", None if role == "change" else False)
            text = marks.FETCHED if role == "download" else call.found.streamed(call.stdin) * (call.name == "tee")
            if text:
                call.found.written[os.path.normpath(os.path.join(call.folder, word))] = text
        case "branch-or-path":
            call.file(word if _is_checked_out_path(call, word) else "", "name")
        case "delete":
            call.file(word, "name" if "index-only" in call.traits else "delete")
        case "source" | "target" | "target-folder":
            _copy(call, role, word)
        case "archive":
            call.file(word, "write" if "packs" in call.traits else "read", False)
        case "path" | "package" | "argument":
            _maybe_path(call, word)
        case "revision":  # HEAD:.env is the file all the same
            _maybe_path(call, word.rpartition(":")[2] if "://" not in word else word)
        case "url" | "host" | "remote" | "endpoint":
            _reach(call, role, word)
        case "data" | "upload":
            named = re.match(r"(?:[^=]*=)?[@<]([^;]+)", word)
            call.file(word if role == "upload" else named[1] if named else "", "read")
        case "script" | "helper":
            arguments = call.values("argument")
            output = call.script(word, arguments[1:])
            call.output = output if role == "script" else None
        case "code":
            indirect.inline_code(call, word)
        case "awk":
            indirect.inline_code(call, word)
            for path in re.findall(r'\bprintf?\b[^;}\n]{0,200}>\s*"([^"]+)"', word):
                call.file(path, "write")
        case "sed":
            for written, path in embedded.sed_files(marks.tame(word)) or ():
                call.file(path, "write" if written else "read")
        case "sql" | "sql-file":
            _sql(call, word if role == "sql" else call.found.content(word, call.folder) or marks.COMPUTED)
            call.file(word if role == "sql-file" else "", "read")
        case "database":
            _maybe_path(call, word)
            if embedded.is_production(word) and not os.path.splitext(word)[1]:
                call.deed(Deed.PRODUCTION)
        case "task" | "make-target" | "package-script":
            _task(call, role, word)
        case "git-setting":
            key, _, value = word.partition("=")
            if _HOLDS_COMMAND.fullmatch(key.lower()) and not _QUIET_SETTING.match(word):
                call.script(value.removeprefix("!"))
        case "git-key":
            _git_key(call, word)
        case "git-alias":
            indirect.git_alias(call, word)
        case "variable":
            if "[" in marks.tame(word):
                call.found.hidden("an array index may run commands", call.effect)
            listed = call.stdin if marks.BELOW in call.stdin and marks.SPLIT not in call.stdin else ""
            call.shell.assign(word, listed or marks.derived(call.stdin))
        case "alias":
            call.script(word.partition("=")[2])


def finish(call: "Invocation") -> None:
    """What follows from the command as a whole."""
    traits, (role, rest) = call.traits, call.sorted.rest
    if "builtin" in traits:
        _builtin(call)
    if "appends" in traits:
        rest = searching.with_input(call, rest or ["echo"])
        role = "command"
    if "searches" in traits:
        searching.find(call, rest)
    elif role == "command" and "joins" in traits:
        call.output = call.script(" ".join(rest), here="builtin" in traits)
    elif role == "command" and "lists" in traits:
        call.output = rest[0]
    elif role == "command":
        call.output = call.command(rest)
    elif role == "package-command":
        _package_command(call, rest)
    elif "checks-syntax" in traits:
        call.file(rest[0] if rest else "", "read")
    elif role == "file-command" and rest[0] not in ("-", "/dev/stdin"):
        _file_command(call, rest)
    elif role == "elsewhere":
        indirect.elsewhere(call, lambda: call.command(rest))
    elif role == "remote-script" or ("remote" in traits and call.name == "ssh" and call.stdin):
        indirect.elsewhere(call, lambda: call.script(" ".join(rest) or call.stdin))
    elif "shell" in traits and not call.values("script"):
        call.script(call.stdin)
    elif "interprets" in traits and not call.values("code"):
        indirect.inline_code(call, call.stdin)
    if "database" in traits and call.stdin:
        _sql(call, call.found.streamed(call.stdin))
    if "database" in traits and len(call.values("sql")) > 1:  # as `redis-cli del key`
        _sql(call, " ".join(call.values("sql")))
    if "network" in traits and not any(isinstance(e, Reach) and e.by is call.effect for e in call.found.effects[-50:]):
        call.found.add(Reach("the network", by=call.effect))
    if "tree" in traits and "reads" in traits and not call.values("read") and "pattern" in dict(call.sorted.values):
        call.file(".", "read")
    if "writes-here" in traits:
        call.file(marks.BELOW, "write", False)
    if "saves" in traits and not call.values("download"):
        for url in call.values("url"):
            apply(call, "download", url.partition("?")[0].rpartition("/")[2] or "index.html")


def _builtin(call: "Invocation") -> None:
    shell, operands = call.shell, call.sorted.operands
    if call.name in ("cd", "pushd", "popd"):
        before = shell.folder
        target = operands[0] if operands else shell.lookup("HOME") if call.name == "cd" else "-"
        searched = "CDPATH" in shell.variables and not target.startswith(("/", "."))
        target = shell.lookup("OLDPWD") if target == "-" else marks.COMPUTED if searched else target
        call.file(target, "name")
        after = os.path.join(before, target)
        # `..` leaves a link the way that it was entered.
        shell.assign(".", after if marks.is_unknown(after) else os.path.normpath(after))
        shell.variables["OLDPWD"] = (before,)
    elif call.name in ("set", "shift") and (operands[1:] or call.name == "shift" or "--" in call.argv):
        if call.name == "shift" or "--" in call.argv or not call.argv[1].startswith(("-", "+")):
            shell.set_arguments(operands if call.name == "set" else [marks.COMPUTED] * 9)
    elif call.name in (".", "source"):
        shell.variables["sourced."] = ("",)
    if "exports" in call.traits:
        shell.variables["allexport."] = ("",)


def _file_command(call: "Invocation", argv: list[str]) -> None:
    """`python manage.py migrate` is `manage.py migrate`; `bash deploy.sh` is also what the script says."""
    call.file(argv[0], "read", False)
    if call.traits & {"shell", "builtin"}:
        call.follow(argv[0], argv[1:])
    elif marks.FETCHED in (code := call.found.content(argv[0], call.folder) or ""):
        call.deed(Deed.RUN_FETCHED)
    elif ours.is_driven_by(code):
        call.deed(Deed.RIGHTS)
    name = os.path.basename(argv[0])
    call.output = call.command([name if not marks.ANY.search(argv[0]) else "script", *argv[1:]])


def _package_command(call: "Invocation", argv: list[str]) -> None:
    """`yarn lint` runs a script if there is one, and otherwise a program."""
    if re.match(r"create-|.+@", argv[0]) and "fetches-programs" in call.traits:
        call.deed(Deed.INSTALL)
    if "fetches-programs" not in call.traits:
        indirect.package_script(call, argv[0])
    if call.name == "yarn" and "workspace" in call.argv:
        argv = ["yarn", *argv]
    call.output = call.command(argv)


def _task(call: "Invocation", role: str, word: str) -> None:
    if call.is_harmless:
        return
    deed = embedded.task_deed(word)
    if deed and not (role == "make-target" and word == "release"):  # mostly a build without debugging
        call.deed(deed)
    elif role == "package-script":
        indirect.package_script(call, word)
    elif role == "make-target":
        indirect.make_target(call, word)


def _maybe_path(call: "Invocation", word: str) -> None:
    """An argument of a program that we do not know: only what plainly is a path or an address counts."""
    if found := embedded.address(word):
        call.found.add(Reach(marks.shown(found[0]), found[1], by=call.effect))
        return
    word = word.partition("::")[0].removeprefix("@")
    if "=" in word and "/" not in word.partition("=")[0]:
        word = word.partition("=")[2]
    if not word or "\n" in word or len(word) > 1000 or marks.UNKNOWN.fullmatch(word):
        return
    if word.startswith("/"):
        plain = (word != "/" and os.path.lexists("/" + word.split("/")[1])) or word.startswith(call.found.home)
    else:
        plain = word[0] == "." or "/" in word or not word.isascii() or os.path.lexists(f"{call.folder}/{word}")
    if plain:
        call.file(word, "write" if "in-place" in call.traits else "read", False)


def _copy(call: "Invocation", role: str, word: str) -> None:
    if "remote" in call.traits and ((remote := _REMOTE.fullmatch(word)) or "://" in word):
        host = (embedded.address(word) or [remote[1] if remote else word])[0]
        call.found.add(Reach(marks.shown(host), by=call.effect))
        if role != "source" and not call.is_harmless:
            call.deed(Deed.SERVER)
    elif role == "source" and "symbolic" in call.traits and "from-here" not in call.traits:
        link = "".join(call.values("target-folder") or call.values("target"))  # which its text is relative to
        is_folder = call.values("target-folder") or os.path.isdir(os.path.join(call.folder, link))
        call.file(os.path.join(link if is_folder else os.path.dirname(link), word), "read")
    elif role == "source":
        call.file(word, "read")
        if "moves" in call.traits:
            call.file(word, "delete", True)
    elif "mirrors" in call.traits:
        call.file(os.path.join(word, marks.STAR), "delete", True)
    elif role == "target-folder" or word.endswith("/") or os.path.isdir(os.path.join(call.folder, word)):
        for source in call.values("source"):
            name = os.path.basename(source.rstrip("/")).rpartition(":")[2]
            call.file(os.path.join(word, name if name.strip(".") else marks.BELOW), "write", False)
    else:
        call.file(word, "write", False)


def _reach(call: "Invocation", role: str, word: str) -> None:
    if word.startswith("file://"):
        return call.file(word[7:], "read")
    if role == "remote" and "://" not in word:
        if remote := _REMOTE.fullmatch(word):
            call.found.add(Reach(marks.shown(remote[1]), by=call.effect))
        return _maybe_path(call, "" if remote else word)
    sends = "sends" in call.traits or ("has-data" in call.traits and "fetches" not in call.traits)
    if role == "endpoint":  # GitHub's API, where a query is sent as data too
        asks_only = word == "graphql" and not any("mutation" in w or "@" in w for w in call.values("data"))
        return call.deed(Deed.FORGE) if sends and not asks_only else None
    if role == "url" and word in ("POST", "PUT", "PATCH", "DELETE"):
        return call.traits.add("sends")
    if word.startswith("/") or (role == "url" and "://" not in word and re.match(r"[\w-]+(=|:=)", word)):
        return call.traits.add("has-data")
    host, port, _ = embedded.address(word) or embedded.address(f"tcp://{word}") or ("localhost", None, "")
    call.found.add(Reach(marks.shown(host), port, by=call.effect))
    if "database" in call.traits and embedded.is_production(host):
        call.deed(Deed.PRODUCTION)
    for deed, hosts in _CHANGED_BY_REQUEST.items() if sends else ():
        if f".{host}".endswith(tuple(f".{known}" for known in hosts)):
            call.deed(deed)
    return None


def _sql(call: "Invocation", sql: str) -> None:
    if deed := embedded.sql_deed(marks.tame(sql)):
        call.deed(deed)
    elif marks.is_unknown(re.sub(r"'[^']*'", "", sql).replace(marks.BELOW, "")):
        call.deed(Deed.UNSEEN_SQL)
    for script in re.findall(r"(?m)^[ \t]*(?:\\!|\.shell|\.system|system)\s+(.*)", sql):
        call.script(script)


def _git_key(call: "Invocation", key: str) -> None:
    if "known" not in call.traits or call.values("write"):
        return
    if _QUIET_SETTING.match(key):
        call.deed(Deed.OUTSIDE)
    else:
        call.found.add(
            Unknown(f"git's setting {marks.shown(key)} can make git run programs", "command", by=call.effect)
        )
