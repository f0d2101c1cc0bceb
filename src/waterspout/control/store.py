"""Where a named run keeps its checkpoints and dead letters: its own folder, a shared one, or S3."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from waterspout.control.dead_letters import DeadLetterFile, DeadLetterObjects
from waterspout.control.home import RunFolder, read_record, replace_file, write_record
from waterspout.model.errors import StateError, WaterspoutError
from waterspout.runtime.storage import FolderStorage, Storage

_AWS = ("ENDPOINT", "ENDPOINT_URL", "REGION", "DEFAULT_REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")
_PARTS = ("checkpoints", "dead-letters", "logs", "cluster")
# The place may be a folder that held other things before.
_OURS = re.compile(r"(manifest|piece|probe)-.*|\d{15}\.jsonl|\d{8,}\.v1\.jsonl|(owner|status)\.json|plan\.pickle")


@dataclass(frozen=True)
class Store:
    place: str
    """An absolute path or an s3:// URL, which ends in the run's name."""
    aws: Mapping[str, str] = field(default_factory=dict, repr=False)
    patience_seconds: float = 120

    @classmethod
    def of(cls, folder: RunFolder) -> "Store":
        """A name remembers the last store that it was given."""
        record = read_record(folder.store)
        return cls(record["place"], record["aws"]) if record else cls(str(folder.path))

    @classmethod
    def chosen(cls, folder: RunFolder, storage: str | None) -> "Store":
        """The store that `--storage` names, or else the remembered one."""
        store = cls.of(folder)
        if storage is not None:
            if "://" in storage and (not storage.startswith("s3://") or "@" in storage):
                raise WaterspoutError("--storage takes a folder or s3://BUCKET/PREFIX, with keys in AWS_ variables.")
            root = storage if "://" in storage else os.path.abspath(os.path.expanduser(storage))
            store = replace(store, place=f"{root.rstrip('/')}/{folder.name}")
        aws = {name: os.environ[name] for name in (f"AWS_{suffix}" for suffix in _AWS) if name in os.environ}
        if store.is_s3 and aws:
            store = replace(store, aws=aws if storage is not None else {**store.aws, **aws})
        if store.place != str(folder.path):
            store.impatient()._check_fencing()
        return store

    @property
    def is_s3(self) -> bool:
        return self.place.startswith("s3://")

    def impatient(self) -> "Store":
        """For a person who waits for an answer."""
        return replace(self, patience_seconds=3)

    def part(self, name: str) -> Storage:
        if not self.is_s3:
            return FolderStorage(Path(self.place, name))
        from waterspout.control.s3 import S3Storage

        return S3Storage(f"{self.place}/{name}", self.aws, self.patience_seconds)

    def put(self, part: str, name: str, data: bytes) -> None:
        """Replaces a file all at once."""
        if self.is_s3:
            self.part(part).write(name, data)
        else:
            Path(self.place, part).mkdir(mode=0o700, exist_ok=True)
            replace_file(Path(self.place, part, name), data)

    def dead_letters(self) -> DeadLetterFile | DeadLetterObjects:
        if self.is_s3:
            return DeadLetterObjects(self.part("dead-letters"))
        return DeadLetterFile(Path(self.place, "dead-letters.jsonl"))

    def adopt(self, folder: RunFolder) -> None:
        """Makes this the name's store, and moves its checkpoint here. Call it only while the name is held."""
        old = Store.of(folder).impatient()
        with self.explained():
            if folder.checkpointed.exists() and not (self._has_files() or old._has_files()):
                raise StateError(
                    f"The checkpoints in {old.place} were deleted or replaced, or their disk isn't mounted. "
                    f"Restore them, or start from nothing with `waterspout forget {folder.name}`."
                )
            if old.place == self.place == str(folder.path):
                return
            is_move = os.path.realpath(old.place) != os.path.realpath(self.place) and old._has_checkpoint()
            if is_move:
                if self._has_checkpoint():
                    raise StateError(f"Both {old.place} and {self.place} hold a checkpoint. Delete the unwanted one.")
                letters = self.dead_letters()
                letters.rewind(0)
                if lines := old.dead_letters().last(2**62):
                    letters.append([line + b"\n" for line in lines])
                source, target = old.part("checkpoints"), self.part("checkpoints")
                # Manifests come last, since a checkpoint exists once its manifest does.
                for name in sorted(source.names(), key=lambda name: name.startswith("manifest-")):
                    (target.create if name.startswith("manifest-") else target.write)(name, source.read(name))
            write_record(folder.store, {"place": self.place, "aws": self.aws})
            if is_move:
                old.clear("checkpoints", "dead-letters")

    def clear(self, *parts: str) -> None:
        for part in parts or _PARTS:
            storage = self.part(part)
            for name in filter(_OURS.fullmatch, storage.names()):
                storage.delete(name)
        if not self.is_s3:
            Path(self.place, "dead-letters.jsonl").unlink(missing_ok=True)
            for part in (*_PARTS, ""):
                with suppress(OSError):
                    Path(self.place, part).rmdir()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StateError(f"Can't use the store {self.place}: {error.strerror or error}") from None

    def _has_files(self) -> bool:
        return bool(self.part("checkpoints").names())

    def _has_checkpoint(self) -> bool:
        return any(name.startswith("manifest-") for name in self.part("checkpoints").names())

    def _check_fencing(self) -> None:
        """Some servers ignore the condition on a write, and would let a coordinator that was replaced commit."""
        storage, name = self.part("checkpoints"), f"probe-{os.urandom(8).hex()}"
        with self.explained():
            if not self.is_s3:
                Path(self.place).mkdir(mode=0o700, parents=True, exist_ok=True)
            storage.names()
            storage.create(name, b"first")
            try:
                storage.create(name, b"second")
            except FileExistsError:
                return
            finally:
                storage.delete(name)
        raise StateError(
            f"{self.place} ignores If-None-Match, so checkpoints can't be fenced there. Upgrade its server."
        )
