"""Resolves imports to files of the project, each as its language does."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from posixpath import basename, dirname, join, normpath, splitext
from sys import stdlib_module_names
from typing import Any

from duscode_index.store import Store

MANIFESTS = re.compile(r"(^|/)([tj]sconfig[^/]*\.json|package\.json|go\.mod|Cargo\.toml)$")
BARRELS = ("__init__", "index", "mod", "lib")  # files that stand for their folder, and pass on the names of others
_NODE_ENDINGS = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".d.ts", ".vue", ".svelte", ".json")
_JSON_EXTRAS = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def _above(path: str) -> Iterator[str]:
    """Its folder, and each one up to the root."""
    while path:
        yield (path := dirname(path))


class Resolver:
    """Remembers what it looks up, so it serves one pass over an index that stands still."""

    def __init__(self, store: Store, root: str, languages: dict[str, dict[str, Any]]) -> None:
        self._store, self._root, self._languages = store, root, languages
        self._exists: Callable[[str], bool] = cache(lambda p: bool(store.one("SELECT 1 FROM files WHERE path = ?", p)))
        self._resolved = cache(self._resolve)
        self._python_file, self._roots_with = cache(self._find_python_file), cache(self._find_roots_with)
        self._begins, self._starts = cache(self._any_path_begins), cache(self._find_starts)
        self._importer = cache(self._find_importer)
        self._origins = cache(self._origin)
        self._config = cache(self._compiler_options)
        self._passed_on = cache(lambda path: json.loads(store.one("SELECT imports FROM files WHERE path = ?", path)))

    def targets(self, path: str, imports: dict[str, list[str]]) -> set[str]:
        found: set[str] = set()
        style, place = self._importer(path)
        for spec, members in imports.items():
            for member in members or [""]:
                for target in self._resolved(style, place, spec, member):
                    found.update((target,), self._origins(target, member, 3))
        return found - {path}

    def _find_importer(self, path: str) -> tuple[str, str]:
        suffix = splitext(path)[1].lower()
        style = self._languages.get(suffix, {}).get("imports", "node" if suffix in _NODE_ENDINGS else "path")
        # Only in Rust does the answer depend on more of the importer than its folder.
        return style, path if style == "rust" else join(dirname(path), f"_{suffix}")

    def _resolve(self, style: str, path: str, spec: str, member: str) -> list[str]:
        resolve: Callable[[str, str, str], list[str]] = getattr(self, f"_{style}")
        return resolve(path, spec, member)

    def _origin(self, path: str, name: str, depth: int) -> list[str]:
        """The files that a barrel takes `name` from."""
        if not depth or name in ("", "*") or path.rpartition("/")[2].rpartition(".")[0] not in BARRELS:
            return []
        found = []
        for spec, members in self._passed_on(path).items():
            if name not in members and "*" not in members:
                continue
            for target in self._resolved(*self._importer(path), spec, name):
                deeper = self._origins(target, name, depth - 1)
                if name in members or deeper or target in self._defining(name):
                    found += [target, *deeper]
        return found

    def _defining(self, name: str, package: str | None = None) -> list[str]:
        query = "SELECT DISTINCT path FROM definitions d JOIN files ON id = file WHERE d.name = :name AND owner = ''"
        query += " AND d.name = :name COLLATE BINARY AND (:package IS NULL OR package = :package)"
        return self._store.column(query, name=name, package=package)

    def _first(self, *paths: str) -> list[str]:
        return next(([path] for path in map(normpath, paths) if self._exists(path)), [])

    def _called(self, name: str) -> list[str]:
        return self._store.column("SELECT path FROM files WHERE name = ?", name)

    def _text(self, path: str) -> str:
        with suppress(OSError):
            if self._store.one("SELECT 1 FROM files WHERE path = ? AND digest > 0", path):  # not a link or a secret
                with open(join(self._root, path), encoding="utf-8-sig", errors="replace") as file:
                    return file.read()
        return ""

    def _json(self, path: str) -> dict[str, Any]:
        """Comments and trailing commas are allowed, as in tsconfig.json."""
        text = _JSON_EXTRAS.sub(lambda found: found[1] or "", self._text(path))
        with suppress(ValueError):
            return data if isinstance(data := json.loads(re.sub(r",(\s*[}\]])", r"\1", text)), dict) else {}
        return {}

    def _path(self, path: str, spec: str, member: str) -> list[str]:
        """Beside the importer, else the nearest file whose path ends so, as with C's include folders."""
        names = [spec, spec + splitext(path)[1]]
        bare = spec == basename(spec) == splitext(spec)[0]  # a library, unless the load path has it
        if not bare and (beside := self._first(*(join(dirname(path), name) for name in names))):
            return beside
        ending = [found for name in names for found in self._called(basename(name)) if f"/{found}".endswith(f"/{name}")]
        if bare:
            ending = [found for found in ending if basename(dirname(found)) in ("", "lib", "test", "spec")]
        folders = list(_above(path))
        return sorted(ending, key=lambda found: (-sum(found.startswith(f"{f}/") for f in folders), len(found)))[:1]

    @cached_property
    def _python_roots(self) -> dict[str, list[str]]:
        """The folders that hold each top-level package."""
        packages = {dirname(path) for path in self._called("__init__.py")}
        roots: dict[str, list[str]] = {}
        for package in sorted(packages, key=len):
            if package and not packages.intersection(filter(None, _above(package))):
                roots.setdefault(basename(package), []).append(dirname(package))
        return roots

    def _python(self, path: str, spec: str, member: str) -> list[str]:
        module = spec.lstrip(".").replace(".", "/")
        if dots := len(spec) - len(spec.lstrip(".")):
            return self._python_file(join(dirname(path), *[".."] * (dots - 1), module), member)
        for root in self._roots_with(path, module.partition("/")[0]):
            if found := self._python_file(f"{root}/{module}" if root else module, member):
                return found
        return []

    def _find_python_file(self, module: str, member: str) -> list[str]:
        if member in ("", "*"):
            endings = (".py", "/__init__.py", ".pyi", ".pyx")
            return self._first(*((module.rstrip("/") or ".") + end for end in endings))
        inner = normpath(f"{module or '.'}/{member}")
        return (self._python_file(inner, "") if self._begins(inner) else []) or self._python_file(module, "")

    def _find_starts(self, path: str) -> list[str]:
        """Where an absolute import may start: beside a script, at the root, or in `src` or `lib`."""
        loose = [folder for folder in _above(path) if not folder or not self._exists(f"{folder}/__init__.py")]
        return [*loose, *(join(folder, "src") for folder in loose), "lib"]

    def _find_roots_with(self, path: str, top: str) -> list[str]:
        """Of those places, and the folders of top-level packages, the ones that have `top`."""
        further = [] if top in stdlib_module_names else self._python_roots.get(top, [])
        roots = dict.fromkeys(self._starts(path) + further)
        return [root for root in roots if self._begins(f"{root}/{top}" if root else top)]

    def _any_path_begins(self, stem: str) -> bool:
        query = "SELECT 1 FROM files WHERE path >= ? AND path < ?"  # "." and "/" are the two characters before "0"
        return bool(self._store.one(query, f"{stem}.", f"{stem}0"))

    def _node(self, path: str, spec: str, member: str) -> list[str]:
        for place in [join(dirname(path), spec)] if spec.startswith(".") else self._aliased(path, spec):
            stem = re.sub(r"\.[mc]?jsx?$", "", place)  # TypeScript is imported by the name that it compiles to
            endings = [base + end for base in (stem, f"{place}/index") for end in _NODE_ENDINGS]
            if found := self._first(place, *endings):
                return found
        return []

    def _aliased(self, path: str, spec: str) -> Iterator[str]:
        configs = self._first(*(join(folder, f"{x}sconfig.json") for folder in _above(path) for x in "tj"))
        options = self._config(configs[0], 5) if configs else {}
        for pattern, places in sorted(options.get("paths", {}).items(), key=lambda item: -len(item[0])):
            if match := re.fullmatch(re.escape(pattern).replace(r"\*", "(.*)"), spec):
                base = options.get("baseUrl", options["pathsFolder"])
                yield from (join(base, str(place).replace("*", "".join(match.groups()))) for place in places)
        if "baseUrl" in options:
            yield join(options["baseUrl"], spec)
        for name, (folder, main) in self._workspaces.items():
            if spec == name:
                yield from (join(folder, place) for place in ("src", main, "."))
            elif spec.startswith(f"{name}/"):
                yield from (join(folder, place, spec[len(name) + 1 :]) for place in (".", "src"))

    def _compiler_options(self, path: str, depth: int) -> dict[str, Any]:
        config, options = self._json(path), dict[str, Any]()
        with suppress(TypeError, AttributeError, KeyError):
            extended = config.get("extends", [])
            parents = [extended] if isinstance(extended, str) else list(extended)
            for parent in [*(reference["path"] for reference in config.get("references", ())), *parents] * bool(depth):
                for found in self._first(*(join(dirname(path), parent + end) for end in ("", ".json"))):
                    options |= self._config(found, depth - 1)
            own = config.get("compilerOptions", {})
            if "baseUrl" in own:
                options["baseUrl"] = join(dirname(path), own["baseUrl"])
            if "paths" in own:
                options |= {"paths": {k: list(v) for k, v in own["paths"].items()}, "pathsFolder": dirname(path)}
        return options

    @cached_property
    def _workspaces(self) -> dict[str, tuple[str, str]]:
        packages = {dirname(path): self._json(path) for path in self._called("package.json")}
        return {str(p["name"]): (folder, str(p.get("main", "."))) for folder, p in packages.items() if "name" in p}

    def _declared(self, manifest: str, pattern: str) -> dict[str, str]:
        """The folder of each module or crate, by its name."""
        found = ((re.search(pattern, self._text(path), re.MULTILINE), path) for path in self._called(manifest))
        return {name[1]: dirname(path) for name, path in found if name}

    @cached_property
    def _go_modules(self) -> dict[str, str]:
        return self._declared("go.mod", r'^module\s+"?([^\s"]+)')

    def _go(self, path: str, spec: str, member: str) -> list[str]:
        module = max((name for name in self._go_modules if f"{spec}/".startswith(f"{name}/")), key=len, default=None)
        if module is None:
            return []
        folder = (self._go_modules[module] + spec[len(module) :]).lstrip("/")
        return self._store.column(
            "SELECT path FROM files WHERE package = ? AND name NOT GLOB '*_test.go'", f"{folder}/"
        )

    @cached_property
    def _crates(self) -> dict[str, str]:
        declared = self._declared("Cargo.toml", r'^name\s*=\s*"([^"]+)"')
        return {name.replace("-", "_"): folder for name, folder in declared.items()}

    def _rust(self, path: str, spec: str, member: str) -> list[str]:
        is_root = basename(path) in ("mod.rs", "lib.rs", "main.rs") or basename(dirname(path)) in ("tests", "bin")
        own = dirname(path) if is_root else splitext(path)[0]
        roots = self._first(*(join(folder, name) for folder in _above(path) for name in ("lib.rs", "main.rs")))
        found = []
        for used in _expanded(spec):
            first, *rest = used.split("::")
            if first in self._crates:
                folder = join(self._crates[first], "src")
            elif first == "crate":
                folder = dirname(roots[0]) if roots else own
            else:
                folder, rest = own, [first, *rest]
                while rest and rest[0] in ("self", "super"):
                    folder = dirname(folder) if rest.pop(0) == "super" else folder
            places = [join(folder, *rest[:count]) for count in range(len(rest), -1 if folder != own else 0, -1)]
            found += self._first(
                *(place + end for place in places for end in (".rs", "/mod.rs", "/lib.rs", "/main.rs"))
            )
        return found

    def _package(self, path: str, spec: str, member: str) -> list[str]:
        """By the package that files declare, whatever their folders are called."""
        if script := re.search(r"([\w./-]+\.php)\b", spec):
            return self._path(path, script[1].lstrip("/"), "")
        parts = f"{spec}.{member}".replace("\\", ".").strip(".").split(".")
        for count in range(len(parts) - 1, 0, -1):  # a member of a class may be imported too
            if found := self._defining(parts[count], ".".join(parts[:count])):
                return found
        return []


def _expanded(tree: str) -> Iterator[str]:
    """The paths in a Rust `use`, such as `a::{b, c::{d, e as f}}`."""
    prefixes, path = [""], ""
    for token in [*re.findall(r"\bas\s+\w+|\w+|::|[{},]", tree), ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token in ",}":
            yield from [(prefixes[-1] + path).strip(":")] * bool(path)
            prefixes = prefixes[:-1] if token == "}" and len(prefixes) > 1 else prefixes
        elif len(token.split()) == 1:
            path += token
            continue
        else:
            continue
        path = ""
