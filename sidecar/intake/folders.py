"""Follows the folders in which fuzzers save inputs. It only ever reads them.

A file may be offered twice or half written, and again when it is whole: the owed log keeps each
content once. One that cannot be read is tried again, and is counted as unread meanwhile.
"""

import contextlib
import itertools
import os
import stat
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import structlog
from inotify_simple import INotify, flags

from sidecar.intake.delivery import Delivery, PostProcessorFailed
from sidecar.launch.instances import instance_folders
from sidecar.model.build import file_stamp
from sidecar.model.campaign import Campaign
from sidecar.model.target import Target
from sidecar.model.text import printable
from sidecar.model.work import MAX_INPUT_BYTES, FuzzerCrash, Input

_RESCAN_SECONDS = 15
_RESCAN_SECONDS_UNWATCHED = 1
_CLOCK_SLACK_NS = 2_000_000_000
_EVENTS = flags.CLOSE_WRITE | flags.MOVED_TO | flags.CREATE | flags.ONLYDIR
_ABOUT_INSTANCE = ("cmdline", "fuzzer_setup", "fuzzer_stats")

log = structlog.get_logger()


@dataclass
class _Folder:
    path: Path
    source: str
    prefixes: tuple[str, ...] = ("",)
    crash_prefix: str | None = None  # of the files that are crashes
    instance: Path | None = None  # of afl-fuzz
    identity: tuple[int, int | None] = (0, None)  # inode and watch: a folder may be made anew
    scanned_ns: int = 0

    def takes(self, name: str) -> bool:
        return name.startswith(self.prefixes) and name[0] != "." and name != "README.txt"


@dataclass
class Saved:
    """The inputs of the first `taken` pending files."""

    taken: int = 0
    inputs: list[Input] = field(default_factory=list)
    crashes: list[FuzzerCrash] = field(default_factory=list)

    @property
    def all(self) -> list[Input]:
        return [*self.inputs, *(crash.input for crash in self.crashes)]


def read_input(path: str | Path) -> bytes | None:
    """Reads a regular file, or else returns None. Raises ValueError if it is too large."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        about = os.fstat(file.fileno())
        if about.st_size > MAX_INPUT_BYTES:
            raise ValueError(f"it is larger than {MAX_INPUT_BYTES >> 20} MiB")
        return file.readall()[:MAX_INPUT_BYTES] if stat.S_ISREG(about.st_mode) else None


def _is_link(path: str) -> bool:
    with contextlib.suppress(OSError):
        about = os.lstat(path)
        return about.st_nlink > 1 or stat.S_ISLNK(about.st_mode)
    return False


class Follower:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self.corpora: set[Path] = set()
        self.artifact_prefixes: set[str] = set()
        self._folders: dict[Path, _Folder] = {}
        self._by_watch: dict[int, list[_Folder]] = {}
        self._pending: dict[str, _Folder] = {}  # by path, in order
        self._rescan_at = 0.0
        self.oversize = 0
        self.unread: dict[str, str] = {}  # files and folders, with why
        self.troubles: dict[Path, str] = {}  # with an instance's post-processor
        self._deliveries: dict[Path, tuple[object, Delivery]] = {}  # with what each was read from
        self._too_large: set[str] = set()
        self._retries: dict[str, _Folder] = {}
        try:
            self._inotify: INotify | None = INotify(nonblocking=True)
        except OSError as error:
            log.warning("no inotify, so folders are polled", why=error.strerror)
            self._inotify = None

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()

    def follow(self, corpora: Iterable[Path], artifact_prefix: str | None) -> None:
        """Adds libFuzzer's folders, which lie outside OUT."""
        self.corpora.update(corpora)
        if artifact_prefix:
            self.artifact_prefixes.add(artifact_prefix)
        self._rescan_at = 0

    @property
    def pending(self) -> int:
        return len(self._pending)

    def poll(self, *, thoroughly: bool = False) -> None:
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            if event.mask & (flags.ISDIR | flags.Q_OVERFLOW | flags.IGNORED):
                self._rescan_at = 0
                continue
            for folder in self._by_watch.get(event.wd, ()):
                path = f"{folder.path}/{event.name}"
                # A new file will be closed later. A link, as afl-fuzz makes for a seed, will not.
                if folder.takes(event.name) and (not event.mask & flags.CREATE or _is_link(path)):
                    self._pending[path] = folder
        if thoroughly or time.monotonic() >= self._rescan_at:
            self._rescan()

    def peek(self, count: int, max_bytes: int, target: Target | None) -> Saved:
        """Reads the first pending files. `drop` them once their inputs are logged."""
        saved, files = Saved(), []
        for path, folder in itertools.islice(self._pending.items(), count):
            saved.taken += 1
            if (data := self._read(path, folder)) is not None:
                name = os.path.basename(path)
                is_crash = folder.crash_prefix is not None and name.startswith(folder.crash_prefix)
                files.append((folder, path, data, is_crash))
                max_bytes -= len(data)
            if max_bytes <= 0:
                break
        for instance, same in itertools.groupby(files, lambda file: file[0].instance):
            group = list(same)
            forms = self._delivered(
                instance, [(os.path.basename(p), d, c) for _, p, d, c in group], target
            )
            for (folder, path, _, is_crash), contents in zip(group, forms, strict=True):
                for each in (Input(data, folder.source) for data in contents):
                    if is_crash:
                        saved.crashes.append(FuzzerCrash(each, printable(path)))
                    else:
                        saved.inputs.append(each)
        return saved

    def _read(self, path: str, folder: _Folder) -> bytes | None:
        try:
            data = read_input(path)
        except FileNotFoundError:  # moved by a resume, and found again in its new place
            return None
        except OSError as error:
            self._retries[path] = folder
            self._note_unread(error, path)
            return None
        except ValueError as why:
            if path not in self._too_large:
                self._too_large.add(path)
                self.oversize += 1
                log.warning("saved input skipped", file=path, why=str(why))
            self.unread[path] = str(why)
            return None
        self.unread.pop(path, None)
        return data

    def _delivered(
        self, instance: Path | None, files: list[tuple[str, bytes, bool]], target: Target | None
    ) -> list[list[bytes]]:
        if not instance:
            most = target.max_length if target else None
            return [[data if is_crash else data[:most]] for _, data, is_crash in files]
        about = target, *(file_stamp(instance / name) for name in _ABOUT_INSTANCE)
        if instance not in self._deliveries or self._deliveries[instance][0] != about:
            self._deliveries[instance] = about, Delivery(instance, target)
        delivery = self._deliveries[instance][1]
        try:
            if instance not in self.troubles:
                return delivery.delivered(files)
        except PostProcessorFailed as why:
            self.troubles[instance] = (
                f"The post-processor of {printable(instance.name)} does not run outside afl-fuzz "
                f"({why}), so its saved inputs are checked as they are, and not as delivered."
            )
        return [[data[: delivery.max_length]] for _, data, _ in files]

    def _note_unread(self, error: OSError, path: str | Path | None = None) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self.unread[str(path or error.filename)] = error.strerror or str(error)

    @contextlib.contextmanager
    def _reading(self, path: str | Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._note_unread(error, path)

    def drop(self, count: int) -> None:
        for path in list(itertools.islice(self._pending, count)):
            del self._pending[path]

    def _watch(self, path: Path) -> int | None:
        with contextlib.suppress(OSError):
            return int(self._inotify.add_watch(path, _EVENTS)) if self._inotify else None
        return None

    def _wanted(self) -> Iterator[_Folder]:
        """Yields the folders, queues before crashes, so that a build first meets working inputs."""
        out = self._campaign.out
        self._watch(out)
        crashes: list[_Folder] = []
        unnamed = [out] if os.path.isfile(out / "cmdline") else []  # afl-fuzz -n makes no subfolder
        for instance in (*unnamed, *instance_folders(self._campaign)):
            self._watch(instance)
            source = printable(instance.name)
            yield _Folder(instance / "queue", source, instance=instance)
            with self._reading(instance):
                names = sorted(name for name in os.listdir(instance) if name.startswith("crashes"))
                crashes += (_Folder(instance / n, source, ("",), "", instance) for n in names)
        yield _Folder(self._campaign.seeds, "seed")
        yield _Folder(self._campaign.queue, "directed")
        for corpus in sorted(self.corpora):
            for path, children, _ in os.walk(corpus, onerror=self._note_unread):
                children[:] = (c for c in children if Path(path, c) != self._campaign.out)
                yield _Folder(Path(path), "libfuzzer")
        yield from crashes
        for prefix in self.artifact_prefixes:
            path, start = os.path.split(prefix)
            yield _Folder(
                Path(path), "libfuzzer", (f"{start}crash-", f"{start}leak-"), f"{start}crash-"
            )

    def _rescan(self) -> None:
        known, self._folders, self._by_watch = self._folders, {}, {}
        all_watched = self._inotify is not None
        self.unread = {path: why for path, why in self.unread.items() if path in self._too_large}
        self._pending |= self._retries
        self._retries = {}
        for folder in self._wanted():
            watch = self._watch(folder.path)
            if folder.path in self._folders or not os.path.isdir(folder.path):
                continue
            with self._reading(folder.path):
                about = folder.path.stat()
                folder.identity = (about.st_ino, watch)
                if (before := known.get(folder.path)) and before.identity == folder.identity:
                    folder.scanned_ns = before.scanned_ns
                if about.st_mtime_ns >= folder.scanned_ns - _CLOCK_SLACK_NS:
                    self._scan(folder)
                self._folders[folder.path] = folder
            if watch is None:
                all_watched = False
            else:
                self._by_watch.setdefault(watch, []).append(folder)
        pause = _RESCAN_SECONDS if all_watched else _RESCAN_SECONDS_UNWATCHED
        self._rescan_at = time.monotonic() + pause

    def _scan(self, folder: _Folder) -> None:
        since, began = folder.scanned_ns - _CLOCK_SLACK_NS, time.time_ns()
        for entry in sorted(os.scandir(folder.path), key=lambda entry: entry.name):
            try:
                wanted = folder.takes(entry.name) and entry.is_file()
                if wanted and (since < 0 or entry.stat(follow_symlinks=False).st_ctime_ns >= since):
                    self._pending[entry.path] = folder
            except OSError:  # reading it will tell why
                self._pending[entry.path] = folder
        folder.scanned_ns = began
