"""The choice of a light build's mode."""

import pytest

from sidecar.light.modes import ModeSwitch
from sidecar.model.work import Ending, Failure, Ran

pytestmark = pytest.mark.quick


class Costs:
    """Stands in for a build: seconds for one input, by mode."""

    def __init__(self, **seconds):
        self.seconds, self.runs = seconds, dict.fromkeys(seconds, 0)

    def __call__(self, used, inputs):
        self.runs[used.mode] += len(inputs)
        return Ran(len(inputs), [], self.seconds[used.mode] * len(inputs))

    def check(self, switch, count):
        while count > 0:
            count -= switch.run(self, [b""] * 100, may_sample=True).done


def test_switching_follows_the_cheapest_mode_and_samples_ever_more_rarely():
    switch, costs = ModeSwitch(), Costs(shadow=1.2, tokens=1, tree=9)
    costs.check(switch, 200_000)
    assert switch.current.mode == "tokens"
    assert costs.runs["tree"] < costs.runs["shadow"] < 1000
    costs.seconds["tree"] = 0.5
    costs.check(switch, 400_000)
    assert switch.current.mode == "tree"


def test_a_forced_mode_is_never_sampled_and_nor_is_a_batch_that_stalls():
    costs = Costs(shadow=1, tokens=1, tree=9)
    costs.check(ModeSwitch("tree"), 5000)
    assert costs.runs == {"shadow": 0, "tokens": 0, "tree": 5000}
    modes, stalled = [], Ran(1, [Failure(0, 0, Ending.TIMED_OUT, 0, "")], 2)
    ModeSwitch().run(lambda used, _: modes.append(used.mode) or stalled, [b""], may_sample=True)
    assert modes == ["shadow"]
