"""A campaign's state, read from its store and its folders, whether or not a daemon runs."""

from collections import Counter
from collections.abc import Iterator, Sequence

from sidecar.bindings import disk
from sidecar.daemon.lock import holder
from sidecar.launch import snapshots
from sidecar.launch.campaign import stored_target
from sidecar.launch.instances import instances
from sidecar.launch.retap import tapped_commands
from sidecar.model.build import BuildRecord
from sidecar.model.campaign import Campaign
from sidecar.model.crash import STATES
from sidecar.model.target import Target
from sidecar.model.text import counted
from sidecar.model.work import STALLS
from sidecar.report.describe import shell_line, shell_word
from sidecar.schedule import lag
from sidecar.schedule.builds import never_finishes
from sidecar.schedule.hangs import SHARE
from sidecar.store import facts
from sidecar.store.catalog import Catalog
from sidecar.store.database import Database
from sidecar.store.facts import Json
from sidecar.store.fuzzer_crashes import WAITING
from sidecar.store.owed import OwedLog
from sidecar.store.progress import Progress, TapRecord

_UNSTABLE_PERCENT = 80
_MANY_SUSPECTS = 10


def read_status(database: Database, campaign: Campaign) -> Json:
    """Reads the status as of one moment, so that all that it counts as found is owed or done."""
    with database.transaction(writing=False):
        return _status(database, campaign)


def _status(database: Database, campaign: Campaign) -> Json:
    pid, progress, catalog = holder(campaign), Progress(database), Catalog(database, campaign)
    live = database.fact(facts.LIVE) if pid is not None else {}
    counters, taps, held = database.counters(), progress.taps(), OwedLog(database).held()
    records = [record for record in progress.builds().values() if record.active]
    states, (sampled, missed) = catalog.states(), catalog.sampled_crashes()
    target, directed = stored_target(database), database.fact(facts.DIRECTED)
    fleet, unread = database.fact(facts.FLEET), database.fact(facts.UNREAD)

    builds = [
        {
            "name": record.name,
            "path": record.path,
            "sanitizers": record.sanitizers,
            "checks": record.checks,
            "rate": live.get("builds", {}).get(record.name),
            "cpu_seconds": round(record.cpu_seconds, 3),
            "spare_checks": record.spare_checks,
            "spare_cpu_seconds": round(record.spare_cpu_seconds, 3),
            "backlog": record.backlog(held),
            "timeouts": counters[f"timeout.{record.name}"],
            "out_of_memory": counters[f"out-of-memory.{record.name}"],
            "saved_backlog": record.saved_backlog(held),
            "suspects": record.suspects,
            "suspended": record.suspended,
            "doubt": record.doubt or _never_finishes(record, counters),
            "mode": record.mode,
            "heap_gb": record.heap_gb,
            "engine": record.engine,
            "fallback_share": round(record.fallback_share, 4),
            "fallback_reason": record.fallback_reason,
        }
        for record in records
    ]
    if fleet:
        fleet |= {key: counters[key] for key in ("skipped", "lent")}
        if pid is None:
            fleet |= {"connected": False, "worker_jobs": 0}
    paths = [record.path for record in records]
    working = [record for record in records if not record.suspended]
    backlog = max((record.backlog(held) for record in working), default=0)
    urgent = max((record.urgent_backlog(held) for record in working), default=0)
    owed_cpu = sum(record.backlog(held) * record.cpu_each for record in working)
    pace = lag.Pace(**{key: live[key] for key in lag.Pace._fields if key in live})
    status: Json = {
        "running": pid is not None,
        "pid": pid or None,
        "out": str(campaign.out),
        "executions": sum(tap.executions for tap in taps),
        "patterns": progress.patterns(),
        "checked": max((record.checks for record in records), default=0),
        "backlog": backlog,
        "backlog_urgent": urgent,
        "backlog_cpu_seconds": round(owed_cpu, 1),
        "backlog_advice": lag.describe(backlog, urgent, owed_cpu, None if pid is None else pace),
        "backlog_clears_in": live.get("clears_in"),
        "lost": sum(tap.lost for tap in taps),
        "refused": counters["refused"],
        "unfiled": counters["unfiled"],
        "oversize": counters["oversize"] + sum(tap.oversize for tap in taps),
        "unread": unread.get("count", 0),
        "unexplained": counters[WAITING],
        "unrecorded": counters["unrecorded"],
        "shed": counters["shed"] + sum(tap.shed for tap in taps),
        "sample_checks": max((counters[f"sampled.{each.name}"] for each in records), default=0),
        "sample_crashes": sampled,
        "sample_missed": round(missed / sampled, 4) if sampled else None,
        "bugs": sum(states.values()),
        "bugs_by_state": {state: states.get(state, 0) for state in STATES},
        "fuzzers": list(_fuzzers(campaign, taps, paths, target, live.get("fuzzers"))),
        "builds": builds,
        "directed": directed,
        "fleet": fleet,
    }
    status["warnings"] = [*_warnings(status), *live.get("warnings", ())]
    if status["unread"]:
        more = f" and {status['unread'] - 1:,} more" * (status["unread"] > 1)
        status["warnings"].append(
            f"Saved inputs cannot be read, and go unchecked: {unread['first']}{more}."
        )
    if why := database.fact(facts.RECORDING_FAULT):
        missing = counted(status["unrecorded"], "execution")
        status["warnings"].append(f"The recording lacks at least {missing}. {why}")
    if directed and (warning := directed.pop("warning")):
        status["warnings"].append(warning)
    if not disk.has_room(campaign.home, disk.FOR_LOGGING):  # which a daemon may fail to store
        status["warnings"].insert(0, "The disk is nearly full, so new work waits. Make room on it.")
    if bug := database.fact(facts.HOOK_FAILED_FOR):
        status["warnings"].append(f"on_new_bug failed for {bug}. The daemon's log says why.")
    return status


def _never_finishes(record: BuildRecord, counters: Counter[str]) -> str | None:
    stalls = sum(counters[f"{kind}.{record.name}"] for kind in STALLS.values())
    is_so = record.done.ranges and not record.has_run_clean and 0 < record.checks <= stalls
    return never_finishes(record.path) if is_so else None


def gaps(status: Json, *, drained: bool) -> list[str]:
    """Says what has gone unchecked, and so why "no bugs" would not be the whole truth.

    Once the daemon has `drained`, the saved inputs that wait are those of other fuzzers.
    """
    found = []
    for build in status["builds"]:
        if build["suspended"] or build["doubt"]:
            found.append(f"{build['name']} is {'suspended' if build['suspended'] else 'in doubt'}")
        elif build["saved_backlog"] and not drained:
            found.append(
                f"{build['name']} has {counted(build['saved_backlog'], 'saved input')} left"
            )
    if status["unexplained"] and not drained:
        found.append(
            f"{counted(status['unexplained'], 'saved crash', 'saved crashes')} left to list"
        )
    if status["unread"]:
        found.append(f"{counted(status['unread'], 'saved input')} could not be read")
    return found


def _fuzzers(
    campaign: Campaign,
    taps: Sequence[TapRecord],
    builds: Sequence[str],
    target: Target | None,
    rates: dict[str, float] | None,
) -> Iterator[Json]:
    """Describes each fuzzer. `rates` has those that hold a ring now, if a daemon runs."""
    found = {instance.path.name: instance for instance in instances(campaign)}
    for name in sorted({*found, *(tap.instance for tap in taps)}):
        own = [tap for tap in taps if tap.instance == name]
        instance = found.get(name)
        running = bool(instance and instance.pid) or name in (rates or ())
        tapped = bool(own)
        if instance and instance.pid and name not in (rates or ()):
            tapped = instance.has_tap(campaign)
        rate = (rates or {}).get(name)
        if rate is None and instance and running:
            rate = instance.number("execs_ps_last_min") or instance.number("execs_per_sec")
        commands = None
        if instance and not tapped and (how := tapped_commands(instance, builds, found, target)):
            start = f"cd {shell_word(str(how.directory))} && "
            add = how.add and start + shell_line(*how.add)
            commands = {"add": add, "resume": start + shell_line(*how.resume)}
        use = instance and snapshots.use_of(campaign, instance)
        pays = instance and running and not use and snapshots.would_pay(instance, target, rate or 0)
        yield {
            "name": name,
            "running": running,
            "tapped": tapped,
            "tap": own[-1].way if own and tapped else None,
            "edges": own[-1].edges if own else None,
            "executions": sum(tap.executions for tap in own) if own else None,
            "rate": rate,
            "stability": instance.number("stability") if instance else None,
            "commands": commands,
            "engine": use.engine if use else None,
            "fallback_share": round(use.fallback_share, 4) if use else 0,
            "fallback_reason": use.fallback_reason if use else None,
            "snapshot_would_pay": bool(pays),
        }


def _warnings(status: Json) -> Iterator[str]:
    for build in status["builds"]:
        if build["suspended"]:
            yield f"{build['name']} is suspended: {build['suspended']}"
        elif build["doubt"]:
            yield f"{build['name']} is in doubt: {build['doubt']}"
        if build["suspects"] >= _MANY_SUSPECTS:
            yield (
                f"{counted(build['suspects'], 'input')} ran long on {build['name']}, and may hang. "
                f"They go last, with {SHARE:.0%} of a core. A lower --timeout ends them sooner."
            )
    for fuzzer in status["fuzzers"]:
        if fuzzer["engine"] == "fork":
            yield snapshots.falls_back(fuzzer["name"], fuzzer["fallback_reason"])
        if fuzzer["running"] and (fuzzer["stability"] or 100) < _UNSTABLE_PERCENT:
            yield (
                f"{fuzzer['name']} finds the target only {fuzzer['stability']:.0f}% stable, which "
                "makes false new patterns. Reset its global state between runs."
            )
    if status["lost"]:
        yield (
            f"{counted(status['lost'], 'new pattern')} found a ring full while the daemon was away "
            "or behind. Each is offered again when it next occurs."
        )
    if status["refused"]:
        yield (
            f"{counted(status['refused'], 'new pattern')} found the owed log full. Give the daemon "
            "more cores, or raise --max-backlog."
        )
    if status["unfiled"]:
        yield (
            f"The limit of distinct bugs is reached, and {status['unfiled']:,} crashes of further "
            "ones were only counted. Fix what corrupts the stacks, and start a new OUT."
        )
    if status["oversize"]:
        yield f"{counted(status['oversize'], 'input')} went unchecked, being past the size limits."
    if not status["running"] and any(f["running"] and f["tapped"] for f in status["fuzzers"]):
        yield "Tapped fuzzers are running without a daemon. Start one with `sidecar attach`."
