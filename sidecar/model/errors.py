"""The errors that the parts raise for each other and for the user."""

import errno

_NO_SPACE = "Make room on its disk."
_NO_ACCESS = "Check its permissions, or run as the campaign's user."
_NO_FILES = "Raise the limit on open files (ulimit -n, or LimitNOFILE for a service)."
_REMEDIES = {
    errno.ENOSPC: _NO_SPACE,
    errno.EDQUOT: _NO_SPACE,
    errno.EFBIG: "Raise the limit on a file's size (ulimit -f).",
    errno.EACCES: _NO_ACCESS,
    errno.EPERM: _NO_ACCESS,
    errno.EROFS: "Choose a place that can be written.",
    errno.EMFILE: _NO_FILES,
    errno.ENFILE: _NO_FILES,
    errno.ENOMEM: "Free some memory, or lower --jobs.",
    errno.EAGAIN: "Raise the limit on processes (ulimit -u), or lower --jobs.",
    errno.EIO: "Check the disk, and the kernel's log.",
    **dict.fromkeys(
        (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EEXIST),
        "Check the path.",
    ),
}


def is_of_the_disk(error: Exception) -> bool:
    """Tells whether a write failed, as opposed to a lack of memory, descriptors or processes."""
    if isinstance(error, OSError):
        return error.errno in (
            None,
            errno.ENOSPC,
            errno.EDQUOT,
            errno.EFBIG,
            errno.EROFS,
            errno.EIO,
        )
    return not getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))


def explain(error: Exception) -> str:
    """Says what failed in a call of the system or of SQLite, with the remedy for that cause."""
    if not isinstance(error, OSError):
        name = getattr(error, "sqlite_errorname", "")
        remedy = "Check its permissions and the disk's space."
        if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            remedy = "Another process holds it; let that go on, or end it."
        return f"The store cannot be used ({error}). {remedy}"
    what = error.strerror or str(error)
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{what}. {_REMEDIES.get(error.errno or 0, '')}".rstrip()


class SetupError(Exception):
    """An error that the user can put right. The message says what happened and what to do."""


class BuildError(SetupError):
    """A failure to start a build or to keep it running."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".rstrip())
        self.cause, self.remedy = cause, remedy


class BuildChanged(SetupError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} changed while it was in use. Run this again.")


class Cancelled(Exception):
    """The end of work that was given up because the daemon is stopping."""
