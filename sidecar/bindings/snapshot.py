"""Mirrors native/snapshot/tally.h, and has the words for why an input went to a fork."""

from ctypes import Structure, c_uint64

from sidecar.model.snapshots import SnapshotUse

_OF_A_RUN = {
    "thread": "it starts a thread",
    "process": "it starts a process",
    "file": "it changes a file that a second run would need",
    "descriptor": "it uses a pipe, socket or file that its start-up opened",
    "memory": "it changes more memory, or in other ways, than can be put back",
    "signal": "it uses signals in a way that a snapshot cannot follow",
    "wait": "it sleeps or waits",
    "limit": "it sets a resource limit",
    "proc": "it looks at itself in /proc",
    "call": "it makes system call {call}",
    "death": "it ended the process that held the snapshot",
    "crash": "it crashes, which a fork must confirm",
    "time": "it runs long, and only a fork can time out",
    "prefix": "its snapshot had to be taken again, at an earlier place",
}
_LASTING = {
    "kernel": "this kernel has no syscall user dispatch, which came with Linux 5.11",
    "processor": "snapshots need an x86-64 processor",
    "start_up": "its start-up leaves threads, too little memory, or a state that cannot be taken",
    "difference": "it took another path in a snapshot than in a fork",
    "persistence": "it is persistent, and so does not fork for each input",
    "shared_input": "it takes its input from shared memory",
}
REASONS = {"none": "", **_OF_A_RUN, **_LASTING}  # in the order of enum sc_reason


class SnapshotTally(Structure):
    call: int
    _fields_ = [("snapshots", c_uint64), ("forks", c_uint64 * len(REASONS)), ("call", c_uint64)]

    def add(self, other: "SnapshotTally") -> None:
        self.snapshots += other.snapshots
        if other.call:
            self.call = other.call
        if any(more := other.forks[:]):
            self.forks[:] = [ours + theirs for ours, theirs in zip(self.forks, more, strict=True)]

    def use(self) -> SnapshotUse:
        counts = dict(zip(REASONS, self.forks, strict=True))
        if not (forks := sum(counts.values())):
            return SnapshotUse("snapshot")
        lasting = next(filter(counts.get, _LASTING), None)
        reason = REASONS[lasting or max(counts, key=counts.__getitem__)].format(call=self.call)
        return SnapshotUse(
            "fork" if lasting else "snapshot", forks / (forks + self.snapshots), reason
        )
