"""A few of the sessions that oracle.py checks by the thousand."""

from oracle import check_sessions


def test_cells_mean_what_one_program_means(kernel):
    tally = check_sessions(kernel, range(25))
    assert tally["errors"] > 0
    assert tally["reads of a dropped variable"] > 0
    assert tally["... of which it changed"] > 0
