"""What sort of file a path is, and whether its content is worth parsing."""

import re
from posixpath import splitext

from duscode_index.store import Kind

LARGEST = 1_000_000  # bytes
_LARGEST_CONFIG = 100_000  # beyond this it is data
_OTHER_CODE = (
    ".sh .bash .zsh .fish .ps1 .lua .pl .pm .r .jl .scala .groovy .clj .cljs .ex .exs .erl .hs .ml .mli .fs .elm .dart "
    ".zig .nim .cr .d .v .m .mm .vue .svelte .astro .coffee .pyx .pxd .f90 .f .vb .tcl .el .vim .sol .proto .graphql "
    ".tf .gd .glsl .wgsl .frag .vert"
)
_UNREAD = (
    ".png .jpg .jpeg .gif .webp .ico .bmp .svg .eps .ps .pdf .woff .woff2 .ttf .otf .eot .afm .mp3 .mp4 .wav .zip .gz "
    ".tgz .bz2 .xz .tar .jar .whl .so .a .o .dll .exe .class .pyc .wasm .mo .po .pot .csv .tsv .dat .jsonl .log .lock "
    ".map .snap .db .sqlite .sqlite3 .npy .npz .ipynb .pem .key .p12 .pfx .env .sum"
)
OTHER_CODE, UNREAD = frozenset(_OTHER_CODE.split()), frozenset(_UNREAD.split())
PROSE = frozenset((".md", ".mdx", ".markdown", ".rst", ".txt", ".adoc", ".org", ".tex", ".1"))

_TEST = re.compile(
    r"(^|/)(tests?|__tests__|__mocks__|specs?|e2e|testdata|fixtures|\w+[-_]tests?|\w+\.Tests?|androidTest)/"
    r"|^testing/|(^|/)(test_[^/]*|tests?\.\w+|conftest\.py)$|([._-](tests?|spec)|[a-z0-9](Tests?|Spec))\.\w+$"
)
_DOCS = re.compile(r"(^|/)(docs?|documentation|website|man)/")
_EXAMPLE = re.compile(
    r"(^|/)(examples?|samples?|demos?|tutorials?|galler(y|ies)|bench|benchmarks?|stories|__stories__)/"
    r"|[.-]stor(y|ies)\.\w+$"
)
_BUILT = re.compile(
    r"(^|/)(_?vendor(ed)?|third[-_]?party|c?extern(al)?|node_modules|bower_components|dist|umd|__generated__|"
    r"[^/]*\.egg-info)/|^(build|out|target)/|[.-](bundle|umd|esm|generated|pb)\.\w+$|_pb2\.pyi?$|(^|/)PKG-INFO$"
    r"|-\d+\.\d+\.\d+\.\w+$"
)
_GENERATED = re.compile(rb"(?i)@generated|do not edit|(file|code) (is|was) (auto\S* ?)?generated")
_MINIFIED = re.compile(r"[.-]min\.\w+$|-lock\.\w+$")


def by_path(path: str, parsed: bool) -> Kind:
    """`parsed` says whether a language claims its suffix."""
    name = path.rpartition("/")[2]
    suffix = splitext(name)[1].lower()
    if suffix in UNREAD or name.startswith(".env") or _MINIFIED.search(name):
        return Kind.OPAQUE
    if _BUILT.search(path):
        return Kind.BUILT
    if _TEST.search(path):
        return Kind.TEST
    if _EXAMPLE.search(path):
        return Kind.EXAMPLE
    if _DOCS.search(path) or (suffix in PROSE and not name.startswith(("requirements", "CMakeLists"))):
        return Kind.DOC
    return Kind.SOURCE if parsed or suffix in OTHER_CODE else Kind.CONFIG


def by_content(kind: Kind, content: bytes, code: bool) -> Kind:
    if len(content) > (LARGEST if code or kind == Kind.DOC else _LARGEST_CONFIG) or b"\0" in content[:8000]:
        return Kind.OPAQUE
    if kind != Kind.DOC and len(content) > 2000 + 250 * content.count(b"\n"):  # minified
        return Kind.OPAQUE
    if kind == Kind.SOURCE and _GENERATED.search(content, 0, 600):
        return Kind.BUILT
    return Kind.SOURCE if kind == Kind.CONFIG and content.startswith(b"#!") else kind
