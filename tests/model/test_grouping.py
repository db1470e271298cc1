"""Which bug becomes the symptom of which."""

from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.model.causes import Correction, Join, Sighting, candidates, join, join_across, latest


def seen(follows="", shares=""):
    return Sighting(dict.fromkeys(follows, "follows"), dict.fromkeys(shares, "shares"))


def causes(corrections=None, **sightings):
    joins = join(sightings, candidates(sightings), corrections or {})
    return {bug: each.cause for bug, each in joins.items()}


def test_a_trail_has_its_first_report_as_the_cause():
    assert causes(c=[seen("b")], b=[seen("a")], a=[seen()]) == {"b": "a", "c": "a"}


def test_one_input_without_the_cause_disproves_a_join():
    assert causes(a=[seen()], b=[seen("a"), seen("a"), seen()]) == {}


def test_a_bug_that_two_causes_reach_does_not_join_them():
    assert causes(a=[seen()], b=[seen()], c=[seen("a"), seen("b"), seen("b")]) == {"c": "b"}
    assert (
        causes(c=[seen(shares="x"), seen(shares="y")], a=[seen("", "x")], b=[seen("", "y")]) == {}
    )


def test_the_oldest_bug_of_an_object_leads():
    assert causes(b=[seen(shares="x"), seen()], a=[seen(shares="xy")]) == {"a": "b"}


def test_a_bug_that_two_builds_show_for_each_other_keeps_its_links():
    assert causes(a=[seen("a", "x")] * 2, b=[seen("b", "x")], c=[seen("ca")]) == {
        "b": "a",
        "c": "a",
    }


def test_a_bug_that_follows_another_is_its_symptom_whatever_they_share():
    both = {"s": [seen("c", "x")], "c": [seen(shares="x")]}
    assert causes(**both) == {"s": "c"}
    assert causes({"s": Correction(1, None)}, **both) == {}


def test_the_users_latest_word_stands_against_the_evidence():
    trail = {"a": [seen()], "b": [seen("a")], "c": [seen()]}
    assert causes({"b": Correction(1, None)}, **trail) == {}
    assert causes({"a": Correction(1, "b")}, **trail) == {"a": "b"}
    both_ways = {"a": Correction(1, "c"), "c": Correction(2, "a")}
    assert causes(both_ways, **trail) == {"b": "a", "c": "a"}
    assert latest({"a": Correction(2, None)}, {"a": Correction(1, "b")})["a"].cause is None


def test_bugs_that_were_merged_under_one_of_another_box_are_one_cause():
    corrections = {"a": Correction(1, "far"), "b": Correction(1, "far")}
    assert causes(corrections, a=[seen()], b=[seen()]) == {"b": "a"}


def test_a_campaign_that_lists_a_bug_by_itself_disproves_the_join_of_another():
    joined = Join("a", "why")
    assert join_across({"a": [None], "b": [joined, joined], "c": [joined, None]}, {}) == {
        "b": joined
    }


IDS = st.sampled_from("abcdef")
SIGHTINGS = st.lists(st.builds(seen, st.text("abcdefg", max_size=2), st.text("xy", max_size=2)))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.dictionaries(IDS, SIGHTINGS),
    st.dictionaries(IDS, st.builds(Correction, st.integers(0, 3), st.none() | IDS)),
)
def test_no_bug_is_lost_whatever_the_links_and_corrections(sightings, corrections):
    found = causes(corrections, **sightings)
    assert all(cause in sightings and cause not in found for cause in found.values())
    assert not any(each.cause is None and bug in found for bug, each in corrections.items())
