# ruff: noqa: F811
import json

import pytest

from ..diagnose.workshop import shop, tools  # noqa: F401


@pytest.mark.parametrize(
    ("build", "name", "lines"),
    [
        (
            "ar rcs libk.a caller.o helper.o",
            "libk.a",
            [
                "libk.a: archive of 2 members",
                "rdc: yes; 2 modules need a device link",
                "call(int*)",
            ],
        ),
        (
            "nvcc main.o caller.o helper.o -o app",
            "app",
            ["app: program", "kernels: 1", "rdc: yes; device-linked", "CUDA runtime: static"],
        ),
        (
            "g++ -shared plain_sass.o -o libk.so",
            "libk.so",
            ["machine code: sm_80", "PTX: none", "CUDA runtime: needed, but not linked"],
        ),
        ("g++ -s -shared plain.o CUDART -o libk.so", "libk.so", ["CUDA runtime: static"]),
        ("ar rcs libk.a helper_lto.o main.c", "libk.a", ["LTO IR: sm_80", "not read: 1", "main.c"]),
        ("g++ idle.o -o app", "app", ["rdc: no device code", "CUDA runtime: none"]),
    ],
)
def test_summary(shop, build, name, lines):
    shop.build(build)
    status, out, _ = shop.cudalink("inspect", name)
    assert status == 0
    assert set(lines) <= {" ".join(line.split()) for line in out.splitlines()}


def test_flags_list_the_symbols(shop):
    shop.fetch("caller.o")
    host = shop.cudalink("inspect", "--symbols", "caller.o")[1]
    device = shop.cudalink("inspect", "--device-symbols", "caller.o")[1]
    assert "  function  global launch()\n" in host
    assert "  undefined global helper(int)\n" in device
    assert "launch()" not in device
    assert "_Z6helperi" in shop.cudalink("inspect", "-d", "--raw", "caller.o")[1]
    assert "helper" not in shop.cudalink("inspect", "-d", "--arch", "90", "caller.o")[1]


def test_json(shop):
    shop.fetch("caller.o", "main.o")
    report = json.loads(shop.cudalink("inspect", "--json", "caller.o", "main.o")[1])
    caller, main = report["files"]
    assert (caller["path"], caller["sass"], caller["ptx"]) == ("caller.o", ["sm_80"], ["sm_80"])
    device = {(s["name"], s["demangled"], s["defined"]) for s in caller["device_symbols"]}
    assert {("_Z6helperi", "helper(int)", False), ("_Z4callPi", "call(int*)", True)} <= device
    assert {s["demangled"]: s["defined"] for s in main["symbols"]} == {
        "main": True,
        "launch()": False,
    }
    assert main["device_symbols"] == []
