import logging

from fieldcast_edge.daemon.log_rate_limit import RateLimitFilter


def make_record(line_number):
    return logging.LogRecord("test", logging.WARNING, "module.py", line_number, "text", (), None)


def test_each_call_site_gets_a_burst_and_then_reports_the_dropped_count():
    now = 0.0
    rate_limit = RateLimitFilter(lambda: now)
    assert sum(rate_limit.filter(make_record(1)) for _ in range(130)) == 100
    assert rate_limit.filter(make_record(2))
    now, record = 5.0, make_record(1)
    assert rate_limit.filter(record)
    assert record.getMessage() == "text (and 30 similar, not logged)"
    assert not rate_limit.filter(make_record(1))
