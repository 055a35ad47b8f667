"""What the tools' messages say, before anything is concluded from them."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from pytest_cudalink.diagnose.finding import Stage

Kind = Literal[
    "undefined",
    "device-undefined",
    "duplicate",
    "device-duplicate",
    "unresolved-extern",
    "needs-rdc",
    "no-library",
    "not-pic",
    "host-lto",
    "other-arch",
    "bad-arch",
    "bad-host-compiler",
    "other-toolkit",
    "no-toolkit-part",
    "device-lto",
    "registers",
    "declaration",
    "mixed-runtimes",
    "unreadable-input",
    "no-image",
    "other",
    "latent",  # no tool has complained yet
]


class Symptom(NamedTuple):
    """One complaint. `subject` is the symbol, library or architecture, as it was printed."""

    kind: Kind
    stage: Stage
    line: str
    subject: str = ""
    files: tuple[str, ...] = ()


# Each entry: the kind, the stage, and its spellings. `s` is the subject, and `f` a file.
_MESSAGES: Sequence[tuple[Kind, Stage, Sequence[str]]] = (
    ("device-undefined", "device-link", [r"Undefined reference to '(?P<s>.+?)' in '(?P<f>.+?)'"]),
    ("device-duplicate", "device-link", [r"Multiple definition of '(?P<s>.+?)' in '(?P<f>.+?)'"]),
    ("unresolved-extern", "compile", [r"Unresolved extern (?:function|variable) '(?P<s>.+?)'"]),
    (
        "needs-rdc",
        "compile",
        [r"requires separate compilation mode", r"requires relocatable device code"],
    ),
    ("other-arch", "device-link", [r"SM Arch \('(?P<s>\w+)'\) not found in '(?P<f>.+?)'"]),
    (
        "registers",
        "device-link",
        [r"max regcount of \d+ calls function '(?P<s>.+?)' with regcount"],
    ),
    (
        "declaration",
        "device-link",
        [r"(?:Size|Prototype|Type|Memory space) doesn't match for '(?P<s>.+?)'"],
    ),
    (
        "other-toolkit",
        "device-link",
        [
            r"nvlink .*(?:newer than toolkit|size does not match target|Uncompress failed)",
            r"nvlink .*(?:ABI version '\d+' is incompatible|elfLink nvvm error)",
            r"nvlink .*(?:must be recompiled|[Ii]ncompatible .*version|[Vv]ersion mismatch)",
        ],
    ),
    (
        "other-toolkit",
        "compile",
        [
            r"Unsupported \.version (?P<s>[\d.]+); current version is",
            r"CUDA compiler and CUDA toolkit headers are incompatible",
        ],
    ),
    (
        "other-toolkit",
        "load",
        [r"version [`'](?P<s>lib(?:cu|nv)\w+\.so[.\d]*)' not found"],
    ),
    ("other-toolkit", "run", [r"cudaErrorUnsupportedPtxVersion|with an unsupported toolchain"]),
    ("no-toolkit-part", "device-link", [r"elfLink linker library load error"]),
    (
        "no-toolkit-part",
        "compile",
        [
            r"\b(?P<s>cicc|ptxas|cudafe\+\+|fatbinary): (?:command )?(?:not found|No such file)",
            r"fatal error: '?(?P<s>crt/\w+\.h|nv/target|cuda/std/\w+)(?:: No such|' file not)",
            r"<command-line>: fatal error: (?P<s>cuda_runtime\.h): No such",
            r"(?P<s>libdevice)\S* (?:library )?(?:file )?not found",
        ],
    ),
    (
        "no-toolkit-part",
        "device-link",
        [r"\b(?P<s>nvlink): (?:command )?not found", r"(?P<s>crt/link\.stub): No such file"],
    ),
    (
        "device-lto",
        "device-link",
        [r"nvlink .*(?:LTO objects found|\bLTO\b|-dlto|\bNVVM\b|\blto_\d+)"],
    ),
    ("device-lto", "compile", [r"nvcc fatal .*'-dlto' conflicts"]),
    (
        "unreadable-input",
        "device-link",
        [
            r"nvlink .*Could not open input file '(?P<f>.+?)'",
            r"nvlink .*(?:Memory allocation failure|elfLink (?:internal|fatbinary) error)",
        ],
    ),
    (
        "bad-arch",
        "compile",
        [
            r"Unsupported gpu architecture '(?P<s>.+?)'",
            r"Value '(?P<s>.+?)' is not defined for option '(?:gpu-architecture|gpu-name|arch)'",
            r"[Uu]nsupported CUDA gpu architecture: (?P<s>\w+)",
        ],
    ),
    (
        "bad-host-compiler",
        "compile",
        [r"unsupported (?:GNU|clang|Microsoft Visual Studio) version"],
    ),
    (
        "undefined",
        "load",
        [
            r"^undefined symbol: (?P<s>[^\s,]+)(?:, version \S+)?\s+\((?P<f>.+)\)$",
            r"(?:^|: )(?P<f>[^:]*(?:/[^:]*|\.so[.\d]*)(?<!/ld)(?<!lld)(?<!mold)): "
            r"undefined symbol: (?P<s>[\w.$]+)",
            r"symbol lookup error: (?P<f>.+?): undefined symbol: (?P<s>[\w.$]+)",
        ],
    ),
    (
        "no-library",
        "load",
        [
            r"(?:^|: )(?P<s>[^:]+): cannot open shared object file",
            r"^(?P<s>\S+) => not found",
        ],
    ),
    (
        "undefined",
        "host-link",
        [
            r"undefined reference to (?:symbol )?[`'](?P<s>.+)'",
            r"(?:hidden|protected|internal|local) symbol [`'](?P<s>.+)' "
            r"(?:isn't defined|is not defined locally|in .+ is referenced by DSO)",
            r"undefined (?:hidden |protected )?symbol: (?:\S+\.(?:o|so|a\(.+\)): )?(?P<s>.+)",
            r"undefined reference(?: due to --no-allow-shlib-undefined)?: (?P<s>.+)",
            r"undefined reference to (?P<s>.+) \[--no-allow-shlib-undefined\]",
            r"non-exported symbol '(?P<s>.+?)' in .+ is referenced by DSO",
        ],
    ),
    (
        "duplicate",
        "host-link",
        [
            r"multiple definition of [`'](?P<s>.+?)'(?:;|$)",
            r"duplicate symbol: (?:.+?: .+?: )?(?P<s>.+)",
        ],
    ),
    (
        "no-library",
        "host-link",
        [
            r"(?:cannot find|unable to find library) (?P<s>-l[^\s]+?)(?:: |:?$|\s)",
            r"library not found: (?P<s>\S+)",
            r"lld-link: error: could not open '(?P<s>.+)': [Nn]o such file",
            r"warning: (?P<s>\S+), needed by (?P<f>.+), not found",
            r"(?:cannot (?:find|open)|no such file or directory:|error:) "
            r"'?(?P<s>[^:']+\.(?:a|lib|so[.\d]*))(?:'$|: No such file)",
        ],
    ),
    (
        "not-pic",
        "host-link",
        [
            r"recompile with -fPI[CE]",
            r"relocation R_\w+ .*can ?not be used (?:when making|with -sh)",
        ],
    ),
    (
        "host-lto",
        "host-link",
        [
            r"symbol [`'](?P<s>fatbinData)' is already defined",
            r"plugin needed to handle lto object",
        ],
    ),
    ("no-image", "run", [r"no kernel image is available|NoKernelImageForDevice|NO_BINARY_FOR_GPU"]),
)
_PATTERNS = [(k, stage, re.compile(p)) for k, stage, patterns in _MESSAGES for p in patterns]
_WORTH_MATCHING = re.compile(
    r"nvlink|error|Error|ERROR|fatal|ndefined|definition|not found|cannot|symbol|PI[CE]|lto"
    r"|[Uu]nsupported|No such|kernel image|LNK\d"
)
_MESSAGE_LIMIT = 20_000
_FILE = re.compile(
    r"(?<![^\s:'`\"(=])(?:[A-Z]:)?[^\s:'`\"()=]+\.(?:o|obj|a|lib|so(?:\.\d+)*)(?:\([^()]+\))?(?![\w.])"
)


def read_symptoms(lines: Sequence[str]) -> list[Symptom]:
    """The distinct complaints in cleaned output, in order."""
    found: dict[tuple[Kind, str], Symptom] = {}
    for line, context in _messages(lines):
        if symptom := _msvc_symptom(line) if "LNK" in line else _symptom(line):
            files = dict.fromkeys([*symptom.files, *_FILE.findall(context)])
            key = symptom.kind, symptom.subject or " ".join(files)
            found.setdefault(key, symptom._replace(files=tuple(files)))
    return list(found.values())


def _messages(lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each line, and the text around it that names its files."""
    heading = ""
    for index, line in enumerate(lines):
        if re.search(r": [Ii]n function [`'].*:$", line):
            heading = line
        elif len(line) < _MESSAGE_LIMIT and _WORTH_MATCHING.search(line):
            context = [heading if ":(." in line or not _FILE.search(line) else "", line]
            for following in lines[index + 1 : index + 9]:
                if not re.match(r">>>|.*: previous definition here|\S*: first defined", following):
                    break
                context.append(following)
            yield line, " ".join(context)
        else:
            heading = ""


def _symptom(line: str) -> Symptom | None:
    for kind, stage, pattern in _PATTERNS:
        if found := pattern.search(line):
            subject, file = (found.groupdict().get(group) or "" for group in "sf")
            if kind in ("undefined", "duplicate") and not subject.startswith("?"):
                subject = subject.partition("@")[0].strip()
            return Symptom(kind, stage, line, subject, (file,) if file else ())
    return None


_MSVC_KINDS: dict[str, Kind] = {
    "2001": "undefined",
    "2019": "undefined",
    "2005": "duplicate",
    "1104": "no-library",
    "1181": "no-library",
    "2038": "mixed-runtimes",
    "4098": "mixed-runtimes",
}
# MSVC's words are translated, so the subject is known by its shape alone. Likeliest shape first.
_MSVC_SYMBOL_SHAPES = (
    r"\((\?[^\s()]+)\)",
    r"\b(_\w+|\w+_\w*|[a-z]+[A-Z]\w*)\b(?!\.(?:obj|lib))",
    r"[\"'\u201e\u00ab]\s*(\w+)\s*[\"'\u00bb]",
    r"(?i)(?:symbol|sembol|résolu|esterno|externo|resolvido|zewnętrzny|символ|符号|符號|シンボル)"
    r"[ :]+([a-z]\w*)(?=[\s,\uff0c]|$)",
)
_MSVC_FILE_SHAPES = (r"[\"'\u201e\u00ab]\s*([^\"']+\.(?:lib|obj))", r"([^\s\"']+\.(?:lib|obj))")


def _msvc_symptom(line: str) -> Symptom | None:
    found = re.search(r"\bLNK(\d{4})\s*[:\uff1a](.*)", line)
    if not found or found[1] not in _MSVC_KINDS:
        return None
    kind, text = _MSVC_KINDS[found[1]], found[2]
    if kind == "mixed-runtimes":
        return Symptom(kind, "host-link", line)
    shapes: Sequence[str] = _MSVC_FILE_SHAPES if kind == "no-library" else _MSVC_SYMBOL_SHAPES
    if kind == "duplicate":
        shapes = (*shapes, r"^\s*([a-z]\w*) ")
    matches = [match for shape in shapes if (match := re.search(shape, text, re.ASCII))]
    if not matches:
        return None
    # The function that refers to the symbol is named too, nearly always after it.
    first = min(matches, key=lambda match: _start_of_mention(text, match))
    return Symptom(kind, "host-link", line, first[1].removeprefix("__imp_"))


def _start_of_mention(text: str, match: re.Match[str]) -> int:
    """A decorated name follows its quoted C++ spelling, and stands for it."""
    if match[1].startswith("?"):
        quotes = [
            quote.start() for quote in re.finditer(r"[\"\u201e\u00ab]", text[: match.start()])
        ]
        return quotes[-2:][0] if quotes else match.start()
    return match.start(1)
