"""Gathers a harness's seeds and its dictionary in its campaign, in forms that each fuzzer takes."""

import codecs
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import xxhash

from sidecar.model.campaign import Campaign
from sidecar.model.errors import SetupError
from sidecar.model.text import counted
from sidecar.project.harnesses import Harness
from sidecar.report.files import write_whole

_MAX_BYTES = 1 << 20  # afl-fuzz's limit
_TRIVIAL = b"\n"  # so that afl-fuzz starts, also where every other seed crashes
_TOKEN = re.compile(rb'\s*[^"]*("(?:[^\\]|\\[\\"]|\\x[0-9a-fA-F]{2})+")\s*')


def _in_archive(path: Path) -> Iterator[bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if not member.is_dir() and not member.filename.startswith("__MACOSX/"):
                    with archive.open(member) as file:
                        yield file.read(_MAX_BYTES + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise SetupError(f"{path} cannot be unpacked: {error}. Zip the seeds again.") from error


def _contents(harness: Harness, given: Sequence[Path]) -> Iterator[bytes]:
    yield _TRIVIAL
    if (archive := harness.program.with_name(f"{harness.name}_seed_corpus.zip")).exists():
        yield from _in_archive(archive)
    for path in given:
        own = path / harness.name if (path / harness.name).is_dir() else path
        for each in filter(Path.is_file, [own, *sorted(own.rglob("*"))]):
            if ".git" not in each.relative_to(own).parts:
                with each.open("rb") as file:
                    yield file.read(_MAX_BYTES + 1)


def gather_seeds(harness: Harness, given: Sequence[Path], campaign: Campaign) -> Iterator[str]:
    """Adds the seeds that the campaign lacks. Yields warnings."""
    # A resumed afl-fuzz reads no seeds, but imports what its siblings have found.
    is_resumed = any(campaign.out.glob("*/fuzzer_setup"))
    for folder in (campaign.seeds, campaign.queue):
        folder.mkdir(parents=True, exist_ok=True)
    offered, oversize = len(os.listdir(campaign.queue)), 0
    for data in filter(None, _contents(harness, given)):
        path = campaign.seeds / xxhash.xxh3_128_hexdigest(data)
        oversize += len(data) > _MAX_BYTES
        if len(data) <= _MAX_BYTES and not path.exists():
            if is_resumed:
                write_whole(campaign.queue / f"id:{offered:06},seed", data, via=campaign.home)
                offered += 1
            write_whole(path, data, via=campaign.home)
    if oversize:
        yield f"{counted(oversize, 'seed')} of more than 1 MiB left out."


def gather_dictionary(harness: Harness, campaign: Campaign) -> Iterator[str]:
    """Copies the tokens of its dictionary, since one bad line stops a fuzzer. Yields warnings."""
    source, tokens = harness.options.dictionary, []
    lines = source.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines() if source else []
    bad = []
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith(b"#"):
            continue
        if token := _TOKEN.fullmatch(line):
            tokens.append(re.sub(rb"[^ -~]", lambda byte: b"\\x%02x" % byte[0][0], token[1]))
        else:
            bad.append(number)
    if tokens:
        write_whole(campaign.dictionary, b"\n".join([*tokens, b""]))
    else:
        campaign.dictionary.unlink(missing_ok=True)
    if bad:
        yield (
            f"{counted(len(bad), 'line')} of {source} left out, from line {bad[0]} on. "
            'Write each token as "text" or name="text".'
        )
