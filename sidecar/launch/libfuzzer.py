"""A libFuzzer command line: which words are libFuzzer's, and which the harness's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sidecar.launch.target import positive, target_from
from sidecar.model.build import IGNORE_REST
from sidecar.model.target import INPUT_MARK, Target

_FLAGS = frozenset(
    [
        "analyze_dict",
        "artifact_prefix",
        "cleanse_crash",
        "close_fd_mask",
        "collect_data_flow",
        "create_missing_dirs",
        "cross_over",
        "cross_over_uniform_dist",
        "data_flow_trace",
        "detect_leaks",
        "dict",
        "dump_coverage",
        "entropic",
        "entropic_feature_frequency_threshold",
        "entropic_number_of_rarest_features",
        "entropic_scale_per_exec_time",
        "error_exitcode",
        "exact_artifact_path",
        "exit_on_item",
        "exit_on_src_pos",
        "features_dir",
        "focus_function",
        "fork",
        "fork_corpus_groups",
        "handle_abrt",
        "handle_bus",
        "handle_fpe",
        "handle_ill",
        "handle_int",
        "handle_segv",
        "handle_term",
        "handle_trap",
        "handle_usr1",
        "handle_usr2",
        "handle_winexcept",
        "handle_xfsz",
        "help",
        "ignore_crashes",
        "ignore_ooms",
        "ignore_remaining_args",
        "ignore_timeouts",
        "jobs",
        "keep_seed",
        "len_control",
        "malloc_limit_mb",
        "max_len",
        "max_total_time",
        "merge",
        "merge_control_file",
        "merge_inner",
        "minimize_crash",
        "minimize_crash_internal_step",
        "mutate_depth",
        "mutation_graph_file",
        "only_ascii",
        "prefer_small",
        "print_corpus_stats",
        "print_coverage",
        "print_final_stats",
        "print_full_coverage",
        "print_funcs",
        "print_pcs",
        "purge_allocator_interval",
        "reduce_depth",
        "reduce_inputs",
        "reload",
        "report_slow_units",
        "rss_limit_mb",
        "runs",
        "seed",
        "seed_inputs",
        "set_cover_merge",
        "shrink",
        "shuffle",
        "stop_file",
        "timeout",
        "timeout_exitcode",
        "trace_malloc",
        "use_cmp",
        "use_counters",
        "use_memmem",
        "use_value_profile",
        "verbosity",
        "workers",
    ]
)


@dataclass(frozen=True)
class LibFuzzerCommand:
    flags: dict[str, str]  # libFuzzer's own
    paths: list[str]
    harness_args: tuple[str, ...]  # with @@ where libFuzzer would take one file to run

    @classmethod
    def parse(cls, args: Sequence[str]) -> "LibFuzzerCommand":
        flags: dict[str, str] = {}
        paths, foreign, rest = [], [], list(args)
        while rest and not positive(flags.get("ignore_remaining_args")):
            word = rest.pop(0)
            name, equals, value = word[1:].partition("=")
            if not word.startswith("-"):
                paths.append(word)
            elif equals and name in _FLAGS:
                flags[name] = value
            else:
                foreign.append(word)
        return cls(flags, paths, (*foreign, INPUT_MARK, *([IGNORE_REST, *rest] if rest else ())))

    def as_target(self, program: str | None, cwd: Path, variables: Mapping[str, str]) -> Target:
        own = {name: value for name, value in variables.items() if not name.startswith("AFL_")}
        target = target_from(self.harness_args, cwd, own, plain=program)
        return replace(target, fuzzer="libfuzzer", max_length=positive(self.flags.get("max_len")))
