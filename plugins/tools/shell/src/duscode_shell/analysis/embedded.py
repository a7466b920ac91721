"""The small languages inside commands: SQL, sed, awk, one-line programs, task names and addresses."""

import re
from collections.abc import Iterator

from duscode.programs import Deed

# Left to `re` to compile on first use: most commands need none of them.
_SQL_NOISE = r"(?s)'[^']*'|--[^\n]*|/\*(?!!).*?(?:\*/|\Z)"
_DESTROYS = (
    r"(?im)\b(drop\s+\w|truncate\s+[\w\"`]|delete\s+(\w+\s+)?from\b|alter\s+\w|update\s+\S+(\s+\w+){0,2}\s+set\b"
    r"|replace\s+into\b|revoke\s|flush(all|db)\b|detach\s+delete\b)|^[ \t]*(del|unlink)\s|^[ \t]*\.restore\b"
    r"|\.(drop\w*|delete(many|one)|remove|updatemany)\s*\("
)
_INCLUDES = r"(?im)^[ \t]*(\.read|\\ir?|source|\\\.)\s"
_SED_ADDRESS = r"(?:\d+(?:~\d+)?|\$|/(?:\\.|[^/\\])*/[IM]*|[+~]\d+)"
_SED_COMMAND = (
    rf"(?s)[\s;]*+(?:{_SED_ADDRESS}(?:\s*,\s*{_SED_ADDRESS})?)?[\s!]*"
    r"(?:[sy](.)(?:\\.|(?!\1)[^\\])*\1(?:\\.|(?!\1)[^\\])*\1[gpiImM\d]*|[{}pPdDnNgGhHxz=F]|[lqQ]\s*\d*"
    r"|[aic#][^\n]*(?:(?<=\\)\n[^\n]*)*|[:btT][^;\n]*|(?=[rRwW])|\Z)(?:([rRwW])\s*([^\n]+))?"
)
_STRING = r"""(?:"((?:\\.|[^"\\\n])*)"|'((?:\\.|[^'\\\n])*)')"""
_STARTS = (
    r"\b(?:system|popen|Popen|run|call|check_call|check_output|getoutput|exec|execSync|spawn|spawnSync|shell_exec)"
    rf"\s*+\(?\s*+((?:[\[\s,]*+f?{_STRING})+)"
)
_OPENS = (
    r"\b(open|Path|rmtree|remove|unlink|rm_rf|(?:read|write|append)File(?:Sync)?|rm(?:dir)?Sync|read|expanduser)"
    rf"\s*\(\s*(?:os\.path\.expanduser\()?{_STRING}(\)?\s*,\s*(?:mode=)?[\"'][wax]|\)\.(?:write|unlink))?"
)
_URL = r"(?i)([a-z][a-z\d+.-]*)://(?:[^/@\s]*@)?(\[[^\]]*\]|[^/:?#\s]*)(?::(\d{1,5}))?(\S*)"
_DATABASES = ("postgres", "mysql", "mariadb", "mongodb", "redis", "mssql", "sqlserver", "oracle", "clickhouse", "jdbc")
_PRODUCTION = r"(?i)(?<![a-z])(prod|production|prd|live)(db)?(?![a-z])"
_TASKS = {"deploy": Deed.DEPLOY, "publish": Deed.PUBLISH, "release": Deed.PUBLISH, "migrate": Deed.MIGRATE}
_DATA_TASKS = frozenset(("push", "reset", "drop", "rollback", "wipe", "up", "down", "run", "load", "setup", "purge"))
_LOOKING = frozenset((
    "check", "status", "dry", "generate", "gen", "create", "make", "new", "list", "notes", "validate", "plan", "diff",
    "help", "show", "lint",
))  # fmt: skip
_FETCHES = rf"\b(?:urlopen|urlretrieve|Request|fetch|get|post|put|patch|delete)\s*+\(\s*+f?{_STRING}"
_EXECUTES = rf"\.(?:exec\w*|query|raw|run|sql)\s*+\(\s*+(?:text\()?f?(?:\"\"(?=\")|''(?='))?{_STRING}"


def sql_deed(sql: str) -> Deed | None:
    bare = re.sub(_SQL_NOISE, lambda found: "''" if found[0][0] == "'" else " ", sql)
    return Deed.DESTROY_DATA if re.search(_DESTROYS, bare) else Deed.UNSEEN_SQL if re.search(_INCLUDES, bare) else None


def sed_files(script: str) -> list[tuple[bool, str]] | None:
    """The files that a script names, each after whether it is written. None when it may run commands."""
    files, done = [], 0
    while done < len(script):
        if not (found := re.compile(_SED_COMMAND).match(script, done)) or found.end() == done:
            return None
        files += [(found[2] in "wW", found[3])] if found[2] else []
        done = found.end()
    return files


def awk_only_prints(program: str) -> bool:
    bare = re.sub(r'"(?:\\.|[^"\\])*"|(?<![\w)\]])(?<![\w)\]] )/(?:\\.|[^/\\\n])*/', '""', program)
    redirects = any(">" in statement.partition("print")[2] for statement in re.split(r"[;}]|(?<![,\\])\n", bare))
    return not redirects and not re.search(r"system|getline|@|(?<!\|)\|(?!\|)", bare)


def commands_in(code: str) -> Iterator[str]:
    """The commands that a short program spells out. What it computes is the sandbox's to contain."""
    for found in re.finditer(_STARTS, code):
        words = [double or single for double, single in re.findall(_STRING, found[1])]
        yield words[0] if len(words) == 1 else " ".join("'" + word.replace("'", "") + "'" for word in words)


def statements_in(code: str) -> Iterator[str]:
    return (double or single for double, single in re.findall(_EXECUTES, code))


def files_in(code: str) -> Iterator[tuple[str, str]]:
    """The use and the path of each file that a short program spells out."""
    for function, double, single, writing in re.findall(_OPENS, code):
        deletes = function.startswith(("rm", "remove", "unlink"))
        yield "delete" if deletes else "write" if writing or function[0] in "wa" else "read", double or single
    yield from (
        ("read", path) for path in re.findall(r"""\(\s*+["']((?:[\w./-]{0,200}/)?\.env[\w.]*)["']\s*\)""", code)
    )


def addresses_in(code: str) -> Iterator[tuple[str, int | None, str]]:
    return filter(None, (address(double or single) for double, single in re.findall(_FETCHES, code)))


def task_deed(name: str) -> Deed | None:
    """What a script or a target such as `db:migrate` says of itself."""
    if not re.fullmatch(r"[\w:.-]+", name) or re.search(r"[._](test|spec)\.\w", name):
        return None
    words = re.split(r"[\W_]+", name.lower())
    if _LOOKING.intersection(words) and "and" not in words:
        return None
    if {"db", "database", "migration", "migrations", "schema", "ecto"} & {*words} and _DATA_TASKS & {*words}:
        return Deed.MIGRATE
    tests = words[0] in ("test", "tests", "spec") and "and" not in words and "db" not in words
    if tests or {"build", "release"} <= {*words}:
        return None
    return next((_TASKS[word] for word in words if word in _TASKS), None)


def address(word: str) -> tuple[str, int | None, str] | None:
    """The host, port and path of a URL."""
    if "://" not in word or not (found := re.fullmatch(_URL, word.removeprefix("jdbc:"))) or not found[2]:
        return None
    port = int(found[3]) if found[3] else {"http": 80, "https": 443}.get(found[1].lower())
    return found[2].strip("[]").lower().rstrip("."), port, found[4]


def is_production(name: str) -> bool:
    return bool(re.search(_PRODUCTION, name))


def names_production_database(variable: str) -> bool:
    return is_production(variable) and bool(re.search(r"DB|DATABASE|PG|POSTGRES|SQL|MONGO|REDIS", variable))


def is_production_database(word: str) -> bool:
    url = word.partition("=")[2] if re.match(r"[\w-]+=", word) else word
    if not url.lower().startswith(_DATABASES) or not (found := address(url)):
        return False
    return is_production(found[0] + found[2]) or found[0].endswith(".rds.amazonaws.com")
