"""The html5lib encoding cases: python -m benchmarks.conformance.encoding --shared PATH"""

import sys
from collections.abc import Iterator
from pathlib import Path

from w3lib.encoding import to_unicode

from benchmarks import rig
from pipelines.extractors.decoding import decode

# Where we mean to differ from a browser: the encoding that we choose, and why.
DIFFERENCES = {
    "test-yahoo-jp.dat 1": ("utf-8", "it declares EUC-JP, but its bytes are UTF-8"),
    "tests1.dat 12": ("iso-8859-2", "a stray space in http-equiv does not void the declaration"),
    "tests1.dat 13": ("iso-8859-2", "a stray space in http-equiv does not void the declaration"),
}
_URL = "http://example.org/"


def cases(folder: Path) -> Iterator[tuple[str, bytes, str]]:
    for path in sorted(folder.glob("*.dat")):
        for number, case in enumerate(path.read_bytes().split(b"#data\n")[1:], 1):
            document, _, label = case.rpartition(b"\n#encoding\n")
            yield f"{path.name} {number}", document, label.split()[0].decode()
    yield "test_big5.txt", (folder / "test_big5.txt").read_bytes(), "big5"


def passes(document: bytes, label: str) -> bool:
    """Most cases are ASCII, which reads the same in every encoding, so those get a telling sentence appended."""
    if document.isascii():
        sentence = "\n<p>Él está aquí, señor: à bientôt." if label.lower() == "windows-1252" else "\n<p>Ść"
        document += ("\n<p>日本語の文章です" if "jp" in label.lower() else sentence).encode(label)
    return decode(_URL, document, "text/html")[0] == to_unicode(document, label).removeprefix("\ufeff")


def main() -> int:
    folder = rig.options(__doc__).parse_args().shared / "data" / "encoding"
    chosen = {name: label for name, (label, _) in DIFFERENCES.items()}
    results = {name: passes(document, chosen.get(name, label)) for name, document, label in cases(folder)}
    failed = [name for name, passed in results.items() if not passed]
    for name in failed:
        print(f"FAILED {name}")
    for name, (label, reason) in DIFFERENCES.items():
        print(f"{name} is read as {label} on purpose: {reason}")
    standard = sum(passed for name, passed in results.items() if name not in DIFFERENCES)
    print(f"encoding: {standard} of {len(results)} cases as a browser reads them, {len(failed)} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
