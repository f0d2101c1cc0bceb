"""The simulation's disk."""

from collections.abc import Sequence


class MemoryStorage:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def locate(self, name: str) -> str:
        return f"memory:{name}"

    def names(self) -> list[str]:
        return list(self.files)

    def read(self, name: str) -> bytes:
        if name not in self.files:
            raise FileNotFoundError(name)
        return self.files[name]

    def write(self, name: str, data: bytes) -> None:
        self.files[name] = data

    def create(self, name: str, data: bytes) -> None:
        if name in self.files:
            raise FileExistsError(name)
        self.write(name, data)

    def delete(self, name: str) -> None:
        self.files.pop(name, None)


class MemoryDeadLetters:
    place = "the harness's dead_letters"

    def __init__(self) -> None:
        self.data = b""

    def append(self, lines: Sequence[bytes]) -> int:
        self.data += b"".join(lines)
        return len(self.data)

    def rewind(self, size_bytes: int) -> None:
        self.data = self.data[:size_bytes]
