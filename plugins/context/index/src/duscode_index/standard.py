"""The standard languages. Their queries are in `queries/`."""

from pathlib import Path

from duscode.contracts import Language


def _query(*names: str) -> str:
    return "".join((Path(__file__).parent / "queries" / f"{name}.scm").read_text() for name in names)


def standard() -> list[Language]:
    javascript, typescript = _query("javascript", "ecmascript"), _query("typescript", "ecmascript")
    cpp = (".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".h", ".cu")  # its grammar reads C headers too
    return [
        Language("Python", (".py", ".pyi", ".pyw"), "tree_sitter_python:language", _query("python"), "python"),
        Language("JavaScript", (".js", ".jsx", ".mjs", ".cjs"), "tree_sitter_javascript:language", javascript, "node"),
        Language(
            "TypeScript", (".ts", ".mts", ".cts"), "tree_sitter_typescript:language_typescript", typescript, "node"
        ),
        Language("TypeScript", (".tsx",), "tree_sitter_typescript:language_tsx", typescript, "node"),
        Language("Go", (".go",), "tree_sitter_go:language", _query("go"), "go", "package"),
        Language("Rust", (".rs",), "tree_sitter_rust:language", _query("rust"), "rust"),
        Language("Java", (".java",), "tree_sitter_java:language", _query("java"), "package", "package"),
        Language("Kotlin", (".kt", ".kts"), "tree_sitter_kotlin:language", _query("kotlin"), "package", "package"),
        Language("C#", (".cs",), "tree_sitter_c_sharp:language", _query("csharp"), "package", "package"),
        Language("Swift", (".swift",), "tree_sitter_swift:language", _query("swift"), "path", "project"),
        Language("PHP", (".php",), "tree_sitter_php:language_php", _query("php"), "package", "package"),
        Language("Ruby", (".rb", ".rake"), "tree_sitter_ruby:language", _query("ruby"), "path", "project"),
        Language("C", (".c",), "tree_sitter_c:language", _query("c")),
        Language("C++", cpp, "tree_sitter_cpp:language", _query("cpp", "c")),
        Language("SQL", (".sql",), "tree_sitter_sql:language", _query("sql"), "path", "project"),
    ]
