"""The standard servers, each set to download nothing and to leave no files in the project."""

from duscode.contracts import LanguageServer

_LENIENT = {"typeCheckingMode": "standard", "diagnosticMode": "openFilesOnly", "autoSearchPaths": True}
_RUST = {"checkOnSave": False, "cachePriming": {"enable": False}, "diagnostics": {"experimental": {"enable": False}}}
_JAVA = {
    "autobuild": {"enabled": False},
    "import": {"gradle": {"offline": {"enabled": True}}, "maven": {"offline": {"enabled": True}}},
}

SERVERS = (
    LanguageServer(
        "python",
        [["basedpyright-langserver", "--stdio"], ["pyright-langserver", "--stdio"]],
        {".py": "python", ".pyi": "python"},
        ["pyrightconfig.json", "pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"],
        settings={"python": {"analysis": _LENIENT}, "basedpyright": {"analysis": _LENIENT}},
    ),
    LanguageServer(
        "typescript",
        [["typescript-language-server", "--stdio"], ["tsgo", "--lsp", "--stdio"], ["tsc", "--lsp", "--stdio"]],
        dict.fromkeys((".ts", ".mts", ".cts"), "typescript")
        | dict.fromkeys((".js", ".mjs", ".cjs"), "javascript")
        | {".tsx": "typescriptreact", ".jsx": "javascriptreact"},
        ["tsconfig.json", "jsconfig.json", "package.json"],
        options={"disableAutomaticTypingAcquisition": True, "tsserver": {"useSyntaxServer": "never"}},
        settings={"typescript": {"disableAutomaticTypeAcquisition": True}},
    ),
    LanguageServer(
        "go",
        [["gopls"]],
        {".go": "go"},
        ["go.work", "go.mod"],
        options={"pullDiagnostics": True},
        env={"GOPROXY": "off", "GOTOOLCHAIN": "local"},
    ),
    LanguageServer(
        "rust",
        [["rust-analyzer"]],
        {".rs": "rust"},
        ["Cargo.toml", "rust-project.json"],
        needs_sandbox=True,
        options=_RUST,
        settings={"rust-analyzer": _RUST},
        env={"CARGO_NET_OFFLINE": "true", "RUSTUP_AUTO_INSTALL": "0", "CARGO_TARGET_DIR": "{scratch}"},
    ),
    LanguageServer(
        "java",
        [
            [
                "jdtls",
                "--jvm-arg=-Djava.import.generatesMetadataFilesAtProjectRoot=false",
                *("-configuration", "{scratch}/configuration", "-data", "{scratch}/data"),
            ]
        ],
        {".java": "java"},
        ["pom.xml", "settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts"],
        needs_sandbox=True,
        options={"settings": {"java": _JAVA}},
        settings={"java": _JAVA},
    ),
    LanguageServer(
        "c",
        [["clangd", "--background-index=false", "--use-dirty-headers", "--clang-tidy=false", "--pch-storage=memory"]],
        dict.fromkeys((".c", ".h"), "c") | dict.fromkeys((".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx"), "cpp"),
        ["compile_commands.json", "build/compile_commands.json", "compile_flags.txt", ".clangd"],
        options={"fallbackFlags": ["-ferror-limit=0"]},
    ),
)
