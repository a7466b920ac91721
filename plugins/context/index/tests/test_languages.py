import pytest

from duscode.api import hook
from duscode.contracts import Language

# Each sample, and its definitions as `line kind name: signature`.
SAMPLES = {
    "a.py": (
        "LIMIT: int = 3\n@cache\nasync def load(\n    path,\n) -> str:  # why\n    x = 1\n"
        "class A(B):\n    def f(self): ...\n",
        ["1 constant LIMIT: LIMIT", "3 function load: async def load(path) -> str", "7 class A: class A(B)",
         "8 method f: def f(self)"],
    ),
    "a.js": (
        "export const add = (a, b) => a + b;\nclass A extends B {\n  run(x) {}\n}\n"
        "A.prototype.stop = function () {};\nconst N = 1;\n",
        ["1 function add: export const add = (a, b) =>", "2 class A: class A extends B", "3 method run: run(x)",
         "5 function stop: A.prototype.stop = function ()", "6 constant N: N"],
    ),
    "a.tsx": (
        "interface P {\n  go(): void }\ntype Id = string;\nenum E { A }\nexport function View(p: P) { return <a/> }\n",
        ["1 interface P: interface P", "2 method go: go(): void", "3 type Id: type Id = string", "4 enum E: enum E",
         "5 function View: export function View(p: P)"],
    ),
    "a.go": (
        "package a\nconst N = 1\ntype T struct {\n}\nfunc (t *T) Run(x int) error {\n\tvar y = 1\n}\n",
        ["2 constant N: N", "3 type T: type T struct", "5 method Run: func (t *T) Run(x int) error"],
    ),
    "a.rs": (
        "pub struct S<T>(T);\nimpl<T> S<T> {\n    pub fn new(t: T) -> Self { S(t) }\n}\ntrait R {}\n"
        "macro_rules! m { () => {} }\n",
        ["1 struct S: pub struct S<T>", "3 method new: pub fn new(t: T) -> Self", "5 interface R: trait R",
         "6 macro m: macro_rules! m"],
    ),
    "A.java": (
        "public class A {\n  static final int N = 1;\n  @Override\n  public int size(int x) { return 0; }\n}\n",
        ["1 class A: public class A", "2 constant N: static final int N", "4 method size: public int size(int x)"],
    ),
    "a.kt": (
        "interface I\ndata class A(val x: Int) {\n    fun go(y: Int): Int {\n        return y\n    }\n}\nval top = 1\n",
        ["1 interface I: interface I", "2 class A: data class A(val x: Int)", "3 method go: fun go(y: Int): Int",
         "7 constant top: val top"],
    ),
    "A.cs": (
        "namespace N;\npublic class A {\n  public int Size { get; }\n  public void Go(int x) { }\n}\n",
        ["2 class A: public class A", "3 property Size: public int Size", "4 method Go: public void Go(int x)"],
    ),
    "a.swift": (
        "struct A {\n  init(x: Int) {}\n}\nextension A {\n  func go(to y: Int) -> Int { y }\n}\nprotocol P {}\n",
        ["1 struct A: struct A", "2 method init: init(x: Int)", "5 method go: func go(to y: Int) -> Int",
         "7 interface P: protocol P"],
    ),
    "a.php": (
        "<?php\nclass A {\n  const N = 1;\n  public function go(int $x): void {}\n}\n",
        ["2 class A: class A", "3 constant N: N", "4 method go: public function go(int $x): void"],
    ),
    "a.rb": (
        "module M\n  class A < B\n    N = 1\n    def ready?(x)\n      x\n    end\n  end\nend\n",
        ["1 module M: module M", "2 class A: class A < B", "3 constant N: N", "4 method ready?: def ready?(x)"],
    ),
    "a.c": (
        "#define MAX(a, b) a\ntypedef struct { int x; } P;\nint size(void);\nstatic char *name(int x) { return 0; }\n",
        ["1 macro MAX: #define MAX(a, b)", "2 type P: typedef struct { int x; } P", "3 prototype size: int size(void)",
         "4 function name: static char *name(int x)"],
    ),
    "a.cpp": (
        "namespace n {\nclass A {\n  int size() const;\n};\nint A::size() const { return 0; }\n}\n",
        ["2 class A: class A", "3 prototype size: int size() const", "5 method size: int A::size() const"],
    ),
    "a.sql": (
        "CREATE TABLE shop.orders (id int);\nCREATE VIEW unpaid AS SELECT 1;\n"
        "CREATE OR ALTER PROCEDURE [dbo].[Pay] @id INT\n",
        ["1 table orders: CREATE TABLE shop.orders (id int)", "2 view unpaid: CREATE VIEW unpaid AS SELECT 1",
         "3 procedure Pay: CREATE OR ALTER PROCEDURE [dbo].[Pay] @id INT"],
    ),
    "a.lua": (
        "local function go(x)\nend\nfunction M.stop()\nend\n",
        ["1 function go: local function go(x)", "3 function stop: function M.stop()"],
    ),
    "run": ("#!/bin/sh\ndeploy() {\n  :\n}\n", ["2 function deploy: deploy()"]),
    "a.md": ("# Title\n```\n# no heading\n```\nPart\n----\n", ["1 section Title: # Title", "5 section Part: Part"]),
    "windows.py": ("\ufeffdef f(a,\r\n      b):\r\n    pass\r\n", ["1 function f: def f(a, b)"]),
    "wide.cs": ("class É {}\n".encode("utf-16"), ["1 class É: class É"]),
    "latin.py": ("# caf\xe9\ndef f(): ...\n".encode("latin-1"), ["2 function f: def f()"]),
    "broken.py": ("def f(): ...\nclass (\n", ["1 function f: def f()"]),
}  # fmt: skip


def test_definitions_in_every_language(index):
    index.write({path: source for path, (source, _) in SAMPLES.items()})
    found = {path: index.ask("definitions", path) for path in SAMPLES}
    shown = {path: [f"{d.line} {d.kind} {d.name}: {d.signature}" for d in found[path]] for path in SAMPLES}
    assert shown == {path: expected for path, (_, expected) in SAMPLES.items()}


# Each project's files, and then which files depend on which.
PROJECTS = {
    "python": (
        {
            "src/app/__init__.py": "from .core.engine import *",
            "src/app/core/__init__.py": "",
            "src/app/core/engine.py": "from ..util import x\nfrom . import parts\nimport json\nclass Engine: ...",
            "src/app/core/parts.py": "",
            "src/app/core/json.py": "",
            "src/app/util.py": "",
            "scripts/run.py": "from app import Engine\nimport helper",
            "scripts/helper.py": "",
        },
        {
            "src/app/util.py": ["src/app/core/engine.py"],
            "src/app/core/parts.py": ["src/app/core/engine.py"],
            "src/app/core/engine.py": ["scripts/run.py", "src/app/__init__.py"],
            "src/app/core/json.py": [],
            "scripts/helper.py": ["scripts/run.py"],
        },
    ),
    "node": (
        {
            "base.json": '{"compilerOptions": {"paths": {"@/*": ["./web/src/*"],},}, // why\n}',
            "web/tsconfig.json": '\ufeff{ /* see */ "extends": "../base" }',
            "web/src/a.ts": "import {b} from '@/lib'; import c from './c.js'; import U from '@org/ui'; import 'react'",
            "web/src/lib/index.ts": "export {b} from './b'; export {other} from './other'",
            "web/src/lib/b.ts": "",
            "web/src/lib/other.ts": "",
            "web/src/c.tsx": "const d = require('../d'); import('./react')",
            "web/src/react.js": "",
            "web/d.cjs": "",
            "ui/package.json": '{"name": "@org/ui", "main": "dist/index.js"}',
            "ui/src/index.ts": "",
        },
        {
            "web/src/lib/b.ts": ["web/src/a.ts", "web/src/lib/index.ts"],
            "web/src/lib/other.ts": ["web/src/lib/index.ts"],
            "web/src/c.tsx": ["web/src/a.ts"],
            "web/src/react.js": ["web/src/c.tsx"],
            "web/d.cjs": ["web/src/c.tsx"],
            "ui/src/index.ts": ["web/src/a.ts"],
        },
    ),
    "go": (
        {
            "svc/go.mod": "module example.com/shop\n",
            "svc/main.go": 'package main\nimport ("fmt"; "example.com/shop/cart")',
            "svc/cart/cart.go": "package cart\nfunc Total() {}",
            "svc/cart/user.go": "package cart\nfunc use() { Total() }",
            "svc/cart/idle.go": "package cart",
            "svc/fmt/fmt.go": "package fmt\nfunc other() { Total() }",
        },
        {"svc/cart/cart.go": ["svc/cart/user.go", "svc/main.go"], "svc/fmt/fmt.go": []},
    ),
    "rust": (
        {
            "Cargo.toml": '[package]\nname = "my-shop"',
            "src/lib.rs": "mod cart; mod util;",
            "src/cart.rs": "mod item;\nuse crate::{util::{round as r, Money}, cart};\nuse std::fmt;",
            "src/cart/item.rs": "use super::Cart;",
            "src/util/mod.rs": "",
            "tests/all.rs": "use my_shop::cart::item::Item;",
        },
        {
            "src/util/mod.rs": ["src/cart.rs", "src/lib.rs"],
            "src/cart.rs": ["src/cart/item.rs", "src/lib.rs"],
            "src/cart/item.rs": ["src/cart.rs", "tests/all.rs"],
        },
    ),
    "jvm": (
        {
            "main/Cart.java": "package a.shop; public class Cart {}",
            "other/Cart.java": "package a.other; public class Cart {}",
            "main/Same.java": "package a.shop; class Same { Cart cart; }",
            "x/Static.java": "package x; import static a.shop.Cart.total; class S {}",
            "x/Star.java": "package x; import a.shop.*; class T { Cart cart; }",
            "k/things.kt": "package k\nimport a.shop.Cart\nfun helper() {}\n",
            "k/use.kt": "package j\nimport k.helper\n",
        },
        {
            "main/Cart.java": ["k/things.kt", "main/Same.java", "x/Star.java", "x/Static.java"],
            "k/things.kt": ["k/use.kt"],
        },
    ),
    "others": (
        {
            "include/shop/cart.h": "",
            "src/cart.c": '#include <shop/cart.h>\n#include "local.h"\n#include <stdio.h>',
            "src/local.h": "",
            "lib/shop/cart.rb": "require_relative 'item'\nrequire 'json'",
            "lib/shop/item.rb": "",
            "lib/shop/json.rb": "",
            "spec/cart_spec.rb": "require 'shop/cart'",
            "php/Cart.php": "<?php namespace App\\Models; class Cart {}",
            "php/Page.php": "<?php namespace App; use App\\Models\\{Cart}; require __DIR__ . '/boot.php';",
            "php/boot.php": "",
            "cs/Cart.cs": "namespace Shop.Models { class Cart {} }",
            "cs/Page.cs": "using Shop.Models; class Page { Cart cart; }",
            "cs/Far.cs": "namespace Far { class F { Cart cart; } }",
            "swift/Cart.swift": "struct Cart {}",
            "swift/Page.swift": "let cart = Cart()",
        },
        {
            "include/shop/cart.h": ["src/cart.c"],
            "src/local.h": ["src/cart.c"],
            "lib/shop/item.rb": ["lib/shop/cart.rb"],
            "lib/shop/json.rb": [],
            "lib/shop/cart.rb": ["spec/cart_spec.rb"],
            "php/Cart.php": ["php/Page.php"],
            "php/boot.php": ["php/Page.php"],
            "cs/Cart.cs": ["cs/Page.cs"],
            "swift/Cart.swift": ["swift/Page.swift"],
        },
    ),
}


@pytest.mark.parametrize("project", PROJECTS)
def test_imports_resolve_as_the_language_does(index, project):
    files, dependents = PROJECTS[project]
    index.write(files)
    assert {path: index.ask("dependents", path) for path in dependents} == dependents


def test_definitions_in_code_that_does_not_parse_are_still_found(index):
    index.write({"a.swift": "class Big {\n  func first() {}\n  #if ((( newer syntax\n  func second() {\n"})
    assert {"first", "second"} <= {each.name for each in index.ask("definitions", "a.swift")}


def test_the_importers_of_a_deleted_file_are_still_known(shop, dus):
    shop.ask("outline")
    (dus.repo / "src/shop/prices.py").unlink()
    assert shop.ask("dependents", "src/shop/prices.py") == ["src/shop/cart.py"]


def test_a_test_named_after_a_file_covers_the_nearest_of_that_name(index):
    index.write(dict.fromkeys(["a/util.py", "b/util.py", "tests/a/test_util.py", "c/x.go", "c/x_test.go"], "\n"))
    assert index.ask("covering_tests", "a/util.py") == ["tests/a/test_util.py"]
    assert index.ask("covering_tests", "b/util.py") == []
    assert index.ask("covering_tests", "c/x.go") == ["c/x_test.go"]


def test_entry_points(index):
    index.write(
        {
            "package.json": '{"scripts": {"dev": "next dev"}}',
            "app/(shop)/cart/page.tsx": "x",
            "app/api/pay/route.ts": "x",
            "server.js": "app.post('/orders', create); cache.get('/not/a/route')",
            "api.py": '@router.get("/items/{id}")\ndef item(): ...',
            "cmd/main.go": "package main\nfunc main() {}",
        }
    )
    assert index.ask("outline").splitlines()[2:] == [
        "Scripts: dev",
        "Mains: cmd/main.go",
        "Pages: /cart",
        "Routes: GET /items/{id}, POST /orders, /api/pay",
    ]


def test_a_plugin_adds_a_language_and_a_broken_one_is_reported(index, dus):
    class Starlark:
        @hook
        def languages(self):
            query = "(function_definition name: (_) @name) @definition.rule"
            yield Language("Starlark", [".bzl"], "tree_sitter_python:language", query)
            yield Language("Broken", [".brk"], "tree_sitter_python:language", "(no_such_node) @name")

    index.write({"a.bzl": "def build(ctx):\n    pass\n", "a.brk": "def scanned(x)\n"})
    dus.cli("index")
    dus.add(Starlark())
    assert [(each.name, each.kind) for each in index.ask("definitions", "a.bzl")] == [("build", "rule")]
    assert [each.name for each in index.ask("definitions", "a.brk")] == ["scanned"]
    assert "Broken is scanned by line" in dus.wait_for("notice.given")["text"]
