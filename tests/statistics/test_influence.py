import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics

from covjax.statistics import influence


def patients(rng, count, visits, base=-1.0):
    """True risks and events, of which a patient's visits share most of the chance."""
    who = np.repeat(np.arange(count), visits)

    def shared():
        return 0.8 * rng.normal(size=count)[who] + 0.6 * rng.normal(size=len(who))

    risks = special.expit(base + 1.3 * shared())
    return risks, special.ndtr(shared()) < risks, [who]


def intervals(risks, events, clusters):
    brier = influence.mean_score((risks - events) ** 2)
    return [
        influence.auroc_interval(influence.auroc_score(risks, events), events, clusters),
        influence.positive_interval(brier, clusters),
        influence.interval(brier.minus(influence.mean_score((0.3 - events) ** 2)), clusters),
        influence.share_interval((risks > 0.4) == events, clusters),
    ]


def coverage(found, truth):
    found = np.array(found)
    return ((found[..., 1] <= truth) & (truth <= found[..., 2])).mean(axis=0)


@pytest.mark.parametrize(("count", "visits", "base"), [(80, 1, -1), (300, 1, -3.5), (40, 10, -1)])
def test_intervals_cover_the_truth(count, visits, base):
    rng = np.random.default_rng(0)
    truth = np.array(intervals(*patients(rng, 200_000, 1, base)[:2], []))[:, 0]
    draws = [patients(rng, count, visits, base) for _ in range(300)]
    covered = coverage([intervals(*draw) for draw in draws], truth)
    assert (covered > 0.91).all() and (covered < 0.99).all()
    if visits > 1:
        assert (coverage([intervals(*draw[:2], []) for draw in draws], truth) < 0.85).all()


def test_the_mean_of_equal_clusters_has_the_t_interval_of_their_means():
    values = np.random.default_rng(0).uniform(size=(12, 1)) + np.arange(5)
    found = influence.interval(influence.mean_score(values.ravel()), [np.arange(60) // 5])
    assert found.high - found.low > np.ptp(stats.t.interval(0.95, 11, 0, stats.sem(values.mean(1))))
    values = values[:, :1] + np.zeros(5)
    found = influence.interval(influence.mean_score(values.ravel()), [np.arange(60) // 5])
    assert found[1:] == pytest.approx(stats.ttest_1samp(values[:, 0], 0).confidence_interval())


def test_auroc_influences_are_those_of_leaving_a_row_out():
    risks, events, _ = patients(np.random.default_rng(1), 60, 1)
    risks = risks.round(1)
    score = influence.auroc_score(risks, events)
    assert score.value == pytest.approx(metrics.roc_auc_score(events, risks))
    without = [metrics.roc_auc_score(np.delete(events, i), np.delete(risks, i)) for i in range(60)]
    assert score.influences == pytest.approx(score.value - np.array(without), rel=0.05)


def test_what_the_rows_cannot_show_has_no_interval():
    risks = np.linspace(0.1, 0.9, 10)
    none, one = np.zeros(10, bool), np.arange(10) == 6
    assert np.isnan(influence.auroc_interval(influence.auroc_score(risks, none), none)).all()
    found = influence.auroc_interval(influence.auroc_score(risks, one), one)
    assert found.estimate == pytest.approx(6 / 9) and np.isnan(found.low)
    assert np.isnan(influence.interval(influence.mean_score(risks), [np.zeros(10)]).low)


def test_a_perfect_result_is_not_certain():
    risks, events = np.linspace(0.1, 0.9, 10), np.arange(10) > 5
    found = influence.auroc_interval(influence.auroc_score(risks, events), events)
    assert found == pytest.approx((1, stats.binomtest(4, 4).proportion_ci().low, 1))
    assert 0.6 < influence.share_interval(np.ones(10, bool)).low < 0.75
