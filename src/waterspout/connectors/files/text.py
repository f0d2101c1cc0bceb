"""Where lines end in an encoding, and how its bytes become UTF-8."""

import codecs
from typing import Any

_BY_BOM = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_WITHOUT_BOM = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}


class Text:
    """The encoding of one file: that of its byte order mark, or else the given one."""

    def __init__(self, encoding: str, errors: str, head: bytes) -> None:
        self.bom = next(filter(head.startswith, _BY_BOM), b"")
        self._codec = _BY_BOM.get(self.bom) or _WITHOUT_BOM.get(encoding, encoding)
        self._errors = errors
        self._newline = "\n".encode(self._codec)
        # Excel for Mac can end lines in a carriage return alone.
        self._ends_in_returns = self._newline not in head and head.count("\r".encode(self._codec)) > 1
        if self._ends_in_returns:
            self._newline = "\r".encode(self._codec)
        self.unit_bytes = len(self._newline)

    def newlines(self, raw: bytes) -> bytes:
        """Bytes of the same length that have b"\\n" wherever a line ends in `raw`, and nowhere else."""
        if self._newline == b"\n":
            return raw
        import numpy as np

        marked = np.zeros(len(raw), np.uint8)
        marked[self.unit_bytes - 1 :: self.unit_bytes][self._is_newline(raw)] = ord("\n")
        return marked.tobytes()

    def count_lines(self, raw: bytes | memoryview) -> int:
        import numpy as np

        # Several times faster than bytes.count.
        return int(np.count_nonzero(self._is_newline(raw)))

    def clean(self, raw: bytes, offset: int) -> bytes:
        """Valid UTF-8 with no byte order mark, in which every line ends in a bare newline."""
        if offset == 0:
            raw = raw.removeprefix(self.bom)
        if self._codec != "utf-8" or not raw.isascii():
            raw = raw.decode(self._codec, self._errors).encode(errors="replace")
        if self._ends_in_returns:
            raw = raw.replace(b"\r", b"\n")
        if raw and not raw.endswith(b"\n"):
            raw += b"\n"
        return raw.replace(b"\r\n", b"\n") if b"\r" in raw else raw

    def _is_newline(self, raw: bytes | memoryview) -> Any:
        """A NumPy mask with an entry for each code unit."""
        import numpy as np

        kind = f"u{self.unit_bytes}"
        return np.frombuffer(raw, kind, len(raw) // self.unit_bytes) == np.frombuffer(self._newline, kind)
